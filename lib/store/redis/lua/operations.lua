-- The operations of batch.lua; sets `general` and `batch.close`.
-- Each takes the lock, the holder's field and its argument.

local GRANTED, REFUSED, CONFLICT = 1, 2, 3
local PASSES, MAX_PASSES, MAX_LEAD = 64, 512, 1000
local sent_at = input[7]

local function field_of(id)
  return string.find(id, ':', 1, true) and id or stem .. id
end

local function lease_of(lease)
  return lease > 0 and lease or tonumber(renewed_lease)
end

-- Whether the caller's process has every other permit. It cannot tell itself: a share may have vanished.
local function has_the_rest(lock, permits)
  if held(lock).count ~= permits - 1 or permits > MAX_PASSES then return false end
  for _, field in ipairs(permits > 1 and call('HKEYS', lock.name) or {}) do
    if string.sub(field, 1, #stem) ~= stem then return false end
  end
  return true
end

local function grant(lock, field, claim)
  -- The token first: a full server refuses only a script's first write, and would allow a DEL.
  local state, token, passes = held(lock), new_token(lock.tag), 0
  -- Expiries outlive a hash that somebody deleted.
  if is_shared(claim) and state.count == 0 then call('DEL', lock.expiries) end
  if state.sole then set_expiry(lock, state.sole, claim, expiry_of(lock, {})) end
  -- Tokens for passing are reserved only while that keeps the counter within reach of the clock.
  if claim.passable and token - clock < MAX_LEAD and has_the_rest(lock, claim.permits) then
    passes = math.min(PASSES * claim.permits, MAX_PASSES)
    raise_counter(lock.tag, token + passes)
  end
  local holder = {
    mode = claim.mode, permits = claim.permits, token = token, since = ms,
    keep_until = claim.minHold > 0 and ms + claim.minHold or 0, pid = pid,
  }
  write_holder(lock, field, holder, ms + lease_of(claim.lease))
  return { GRANTED, token, passes }
end

-- Replies { GRANTED, token, passes }, { REFUSED, retry in, held by Redisson } or { CONFLICT, permits }.
local function claim(lock, field, terms)
  local state = held(lock)
  local mine = field and state.count > 0 and find_holder(lock, field)
  if mine then
    -- Sent twice. Writing again gives WAIT something to confirm.
    write_holder(lock, field, mine, ms + lease_of(terms.lease))
    return { GRANTED, mine.token, 0 }
  end
  if lock.refusal then return lock.refusal end

  -- Arrival on our clock. The offset with the least delay in it is the truest.
  local previous = take_entry(lock, owner) or lock.previous
  local offset = input[6] or math.min(clock - sent_at, previous and previous.offset or math.huge)
  local entry = {
    owner = owner, arrival = terms.arrived + offset, offset = offset, mode = terms.mode,
    permits = terms.permits, waiters = terms.waiters, due = math.huge,
  }
  lock.previous = entry
  if field and state.count > 0 and state.mode == 'w' and terms.mode == 'w' and state.permits ~= terms.permits then
    lock.refusal = { REFUSED, 0, 0 }
    return { CONFLICT, state.permits }
  end
  if field and may_enter(lock, entry, terms.inTurn) then return grant(lock, field, terms) end

  local refusal = { REFUSED, 0, state.foreign == 'hash' and 1 or 0 }
  if terms.waiters > 0 then
    add_entry(lock, entry)
    lock.entry, lock.answer = entry, refusal
  elseif field then
    -- Only a write makes a full or read-only server answer with its error instead of "busy".
    raise_counter(lock.tag, clock)
  end
  if field or terms.waiters > 0 then lock.refusal = refusal end
  return refusal
end

local function after_removal(lock)
  lock.refusal = nil
  queue_of(lock)
  if held(lock).count == 0 and announce(lock.name, layout) then yield_to_redisson(lock) end
end

local function write_nothing(lock)
  on_hash('HDEL', lock.name, stem)
end

-- Only a primary may say so: a stale replica answers a write with READONLY.
local function gone(lock)
  write_nothing(lock)
  return 0
end

-- Replies 1, or 0 if the holder was gone.
local function release(lock, field, undo)
  queue_of(lock)
  local holder = find_holder(lock, field)
  if not holder then return gone(lock) end
  if holder.keep_until > ms and undo ~= true then
    -- Under another name, so that a renewal in flight cannot prolong it.
    write_holder(lock, field .. '-ended', holder, holder.keep_until)
  end
  remove_holders(lock, { field }, is_shared(holder))
  after_removal(lock)
  return 1
end

-- Replies 1, or 0 if the holder is gone. Never creates, revives or shortens.
local function renew(lock, field, lease)
  local holder = find_holder(lock, field)
  if not holder then return gone(lock) end
  if lease == 0 then return 1 end
  -- A full server refuses ZADD, but only as a script's first write.
  if is_shared(holder) then write_nothing(lock) end
  set_expiry(lock, field, holder, math.max(ms + lease, expiry_of(lock, holder)))
  return 1
end

-- Replies the token, or 0 if the holder is gone.
local function rewrite(lock, field, change)
  local target = change.id and field_of(change.id) or field
  local holder = find_holder(lock, field)
  local first_time = holder ~= nil
  holder = holder or find_holder(lock, target)
  if not holder then return gone(lock) end
  if type(change.token) == 'number' then
    holder.token = change.token
    raise_counter(lock.tag, change.token)
  elseif change.token and first_time then
    holder.token, holder.since, holder.pid = new_token(lock.tag), ms, pid
  end
  if change.minHold and change.minHold > 0 then holder.keep_until = ms + change.minHold end
  write_holder(lock, target, holder, change.lease and ms + lease_of(change.lease) or expiry_of(lock, holder))
  if first_time and target ~= field then remove_holders(lock, { field }, is_shared(holder)) end
  if change.lease then queue_of(lock) end
  return holder.token
end

-- Replies { TTL, waiters, { field, value, ... } }, or 0 if the key is free.
local function inspect(lock)
  if held(lock).count == 0 then return 0 end
  local waiters = 0
  for _, entry in ipairs(lock.queue or (read_queue(lock))) do waiters = waiters + entry.waiters end
  return { call('PTTL', lock.name), waiters, on_hash('HGETALL', lock.name) or { '', '' } }
end

-- Replies 1, or 0 if there was no such holder.
local function force_release(lock, _, only)
  local state = held(lock)
  -- With no prefix, a foreign key that never expires is the application's data.
  if state.count == 0 or state.foreign and prefix == '' and call('PTTL', lock.name) < 0 then return 0 end
  local fields = only and { only } or on_hash('HKEYS', lock.name) or {}
  if not only or only == '' and state.foreign == 'other' then
    call('DEL', lock.name, lock.expiries)
  elseif on_hash('HEXISTS', lock.name, only) == 1 then
    remove_holders(lock, fields, true)
  else
    return 0
  end
  for _, field in ipairs(fields) do
    local holder_owner, id = string.match(field, '^(.+:.+):(%d+)$')
    if id then tell(holder_owner, '!' .. id .. ' ' .. lock.key) end
  end
  lock.held = nil
  after_removal(lock)
  return 1
end

-- As numbered in step.ts.
local by_code = {
  claim, claim, release, rewrite, renew, rewrite, claim, release, renew, rewrite, inspect, force_release,
}

-- `freed` and `heard` carry on from a quick release that found somebody waiting.
function general(index, code, key, id, tag, argument, freed, heard)
  local lock = opened[key] or {
    key = key, tag = tag, name = prefix .. key, operations = {},
    queue_key = own .. tag .. 'q' .. key, expiries = own .. tag .. 'e' .. key,
  }
  opened[key], lock.operations[#lock.operations + 1] = lock, index
  if freed then
    queue_of(lock)
    if heard then yield_to_redisson(lock) end
    return 1
  end
  if code <= QUICK_TRY then
    argument = {
      mode = string.sub(kind, 1, 1), permits = tonumber(string.sub(kind, 3)), lease = tonumber(lease),
      minHold = 0, arrived = sent_at, waiters = code == QUICK_CLAIM and 1 or 0,
    }
  elseif code == QUICK_RELEASE then
    -- It is sent only where no `minHold` is to be kept.
    argument = true
  elseif code == QUICK_TOKEN or code == QUICK_PASS then
    argument = { token = argument }
  end
  return by_code[code](lock, id ~= '0' and field_of(id), argument)
end

function batch.close(lock)
  if lock.expiries_changed then sync_ttl(lock) end
  if lock.queue then settle(lock) end
  if lock.entry and lock.entry.due < math.huge then lock.answer[2] = lock.entry.due - ms end
end
