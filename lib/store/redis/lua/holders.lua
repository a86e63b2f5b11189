-- Who holds a key. Part of batch.lua.
--
-- lock.name      a hash with a field per holder and a TTL, as in Redisson
-- lock.expiries  readers and permit holders only: a sorted set of each field's own expiry. One that took
--                a free key on a plain server has the hash's TTL instead, until it is renewed or gets company.

local ms = math.floor(clock / 1000)
local RECHECK_FOREIGN, PRUNE_LIMIT = 1000, 100

-- A hash command that takes a key of another type for an empty hash.
local function on_hash(...)
  local reply = try(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not string.find(reply.err, 'WRONGTYPE', 1, true) then error(reply) end
end

-- nil for another library's value.
local function parse_holder(value)
  local mode, permits, token, since, keep_until, holder_pid =
    string.match(value or '', '^nrl1 (%a) (%d+) (%d+) (%d+) (%d+) (%d+)')
  return mode and {
    mode = mode, permits = tonumber(permits), token = tonumber(token),
    since = tonumber(since), keep_until = tonumber(keep_until), pid = holder_pid,
  }
end

local function is_shared(terms)
  return terms.mode == 'r' or terms.permits > 1
end

local function expiry_of(lock, holder)
  if holder.expiry then return holder.expiry end
  -- Before Redis 7.2 a TTL runs on during a script. In this order, a pause cannot shorten the lease.
  local ttl = call('PTTL', lock.name)
  local now = call('TIME')
  return ttl + now[1] * 1000 + math.floor(now[2] / 1000)
end

local function set_expiry(lock, field, holder, expiry)
  expiry = math.max(expiry, holder.keep_until or 0)
  if is_shared(holder) then
    call('ZADD', lock.expiries, expiry, field)
    lock.expiries_changed = true
    if lock.held then lock.held.sole = nil end
  else
    call('PEXPIRE', lock.name, math.max(expiry - ms, 1))
  end
end

local function write_holder(lock, field, holder, expiry)
  local value = string.format('nrl1 %s %d %.0f %.0f %.0f %s',
    holder.mode, holder.permits, holder.token, holder.since, holder.keep_until, holder.pid)
  local added = call('HSET', lock.name, field, value)
  set_expiry(lock, field, holder, expiry)
  local state = lock.held
  if state and not state.foreign then
    state.count, state.mode, state.permits = state.count + added, holder.mode, holder.permits
  end
end

local function remove_holders(lock, fields, shared)
  local removed = call('HDEL', lock.name, unpack(fields))
  if shared then
    call('ZREM', lock.expiries, unpack(fields))
    lock.expiries_changed = true
  end
  local state = lock.held
  if state and shared and not state.foreign and not state.sole then
    state.count = state.count - removed
  else
    lock.held = nil
  end
end

-- How the key is held: count, mode, permits, foreign ('hash' or 'other') for another library, and sole
-- for the field of a shared holder that has no expiry of its own.
local function held(lock)
  if lock.held then return lock.held end
  local sample = on_hash('HRANDFIELD', lock.name, 1, 'WITHVALUES')
  local holder = sample and parse_holder(sample[2])
  local state = { count = 1, foreign = sample and 'hash' or 'other' }
  if sample and #sample == 0 then
    state = { count = 0 }
  elseif holder and not is_shared(holder) then
    state = { count = 1, mode = 'w', permits = 1 }
  elseif holder then
    local expired = call('ZRANGEBYSCORE', lock.expiries, '-inf', ms, 'LIMIT', 0, PRUNE_LIMIT)
    if #expired > 0 then remove_holders(lock, expired, true) end
    local count, known = call('HLEN', lock.name), call('ZCARD', lock.expiries)
    local sole = count == 1 and known == 0 and #expired == 0 and sample[1]
    if count <= known or sole then
      state = { count = count, mode = holder.mode, permits = holder.permits, sole = sole }
    end
  end
  lock.held = state
  return state
end

-- The holder with this field, unless its time is up.
local function find_holder(lock, field)
  local holder = parse_holder(on_hash('HGET', lock.name, field))
  if holder and is_shared(holder) then
    holder.expiry = tonumber(call('ZSCORE', lock.expiries, field))
    if holder.expiry and holder.expiry <= ms or not holder.expiry and held(lock).sole ~= field then return nil end
  end
  return holder
end

-- When a share may next come free without a message.
local function next_expiry(lock)
  local state = held(lock)
  if state.count == 0 then return math.huge end
  if not state.foreign and not state.sole and is_shared(state) then
    return math.max(tonumber(call('ZRANGE', lock.expiries, 0, 0, 'WITHSCORES')[2]) or ms, ms) + 1
  end
  local ttl = call('PTTL', lock.name)
  if ttl < 0 or state.foreign and ttl > RECHECK_FOREIGN then ttl = RECHECK_FOREIGN end
  return ms + ttl + 1
end

-- A shared key lives as long as its last share.
local function sync_ttl(lock)
  local last = call('ZRANGE', lock.expiries, -1, -1, 'WITHSCORES')[2]
  if not last then return end
  local state = held(lock)
  local all_ours = state.count > 0 and not state.foreign and is_shared(state)
  if all_ours or state.foreign and ms + call('PTTL', lock.name) < tonumber(last) then
    call('PEXPIREAT', lock.name, last)
  end
  call('PEXPIREAT', lock.expiries, last)
  if tonumber(last) <= ms then lock.held = nil end
end
