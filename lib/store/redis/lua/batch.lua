-- Runs a batch of operations. Each may safely run twice, and one that fails harms no other.
--
-- KEYS     the keys that the server routes and checks by; all names are made again from ARGV
-- ARGV[1]  JSON: prefix, owner, pid, lease, layout, clock offset (or false), time of sending, and then
--          runs of operations that differ only in their key: { code, holder, argument, key, ... }.
--          On a sharded server each key is followed by its slot's tag.
-- result   one reply per operation (see operations.lua). A string is an error, and -N stands for N more
--          of the reply before it.
--
-- This file is the short path: what needs neither a queue nor a second holder's expiry. Lua makes a script's
-- functions anew on every call, which would cost a lone caller more than its commands, so the rest is set up
-- on demand.
-- A quick claim's argument is 'MODE PERMITS LEASE', and a quick release's is 1 for a shared hold. Both have
-- 0 for a plain lock. A quick pass draws a new token for a holder, and its argument is 'MODE PERMITS'.

-- Whether a run of quick claims or releases is for readers or permit holders.
local function is_shared_run(keys)
  local argument = keys[3]
  return argument ~= 0 and (argument == 1 or string.sub(argument, 1, 4) ~= 'w 1 ')
end

-- Runs the operations after the last one that was begun, which is at `input[batch.run][batch.at]`.
local function run(input, replies, batch)
  local QUICK_CLAIM, QUICK_TRY, QUICK_RELEASE, QUICK_TOKEN, QUICK_RENEW, QUICK_PASS = 1, 2, 3, 4, 5, 6
  local call, try, type = redis.call, redis.pcall, type
  local prefix, owner, pid, renewed_lease, layout = input[1], input[2], input[3], input[4], input[5]
  local sharded, stem = layout ~= 'single', owner .. ':'
  -- No UTF-8 text has this byte, so no user's key can collide with ours.
  local own = prefix .. '\255'
  local width, opened, count = sharded and 2 or 1, batch.opened, #replies
  local clock, raise_counter, new_token, holder_value, general, tokens, kind, lease

  -- Tells Redisson's waiters that the key is free, and returns whether there are any.
  local function announce(name, server, no_braces)
    local channel = not no_braces and string.find(name, '{', 1, true) and 'redisson_lock__channel:' .. name
      or 'redisson_lock__channel:{' .. name .. '}'
    local by_slot = server ~= 'single' and redis.REDIS_VERSION_NUM and redis.pcall('SPUBLISH', channel, '0') or nil
    local by_all = (not by_slot or server == 'proxied') and redis.pcall('PUBLISH', channel, '0') or 0
    -- Each is a count or an error.
    return by_all ~= 0 and tonumber(by_all) or by_slot ~= 0 and tonumber(by_slot or '')
  end

  -- On one server, a single command shows that none of a batch's keys has a queue or several holders.
  local quiet, no_braces = false, false
  if not sharded and (input[9] or input[8][5]) then
    local names, size, queue, expiries = {}, 0, own .. 'q', own .. 'e'
    for index = 8, #input do
      local keys = input[index]
      local last = keys[1] <= QUICK_RELEASE and #keys or 3
      for at = 4, last do names[size + at - 3] = queue .. keys[at] end
      size = size + last - 3
      if last > 3 and is_shared_run(keys) then
        for at = 4, last do names[size + at - 3] = expiries .. keys[at] end
        size = size + last - 3
      end
    end
    quiet = size > 2 and try('EXISTS', unpack(names)) == 0
    no_braces = quiet and not string.find(ARGV[1], '{', 1, true)
  end

  for index = batch.run > 0 and batch.run or 8, #input do
    local keys = input[index]
    local code, id, argument, last = keys[1], keys[2], keys[3], #keys
    local field, at = stem .. id, index == batch.run and batch.at + width or 4
    if code <= QUICK_TRY then
      kind, lease = 'w 1', '0'
      if argument ~= 0 then kind, lease = string.match(argument, '(.+) (.+)') end
      if lease == '0' then lease = renewed_lease end
    end
    local shared = code <= QUICK_RELEASE and is_shared_run(keys)
    -- A streak leaves these set for a key that it has freed, and that somebody waits for.
    local freed, heard

    while at <= last do
      local key, tag = keys[at], sharded and keys[at + 1] or ''
      batch.run, batch.at, count = index, at, count + 1
      local name, reply = prefix .. key, nil
      -- What the general code knows of a key must stay true.
      local is_quick = not (opened and opened[key])
      if is_quick and shared and not quiet then
        -- While a slot is moved, only keys that exist can be used, so there a share needs its expiry to be renewed.
        is_quick = not sharded and call('EXISTS', own .. tag .. 'e' .. key) == 0
      end

      if is_quick and code == QUICK_RELEASE and not freed then
        local queued = not quiet and call('EXISTS', own .. tag .. 'q' .. key) == 1
        freed = try('HDEL', name, field) == 1
        heard = freed and announce(name, layout)
        if freed and not heard and not queued then reply = 1 end
      elseif is_quick and code == QUICK_RENEW then
        if try('HEXISTS', name, field) == 1 and call('PTTL', name) < argument then
          reply = call('PEXPIRE', name, argument)
        end
      end

      if not reply and not clock then
        --@include tokens.lua
      end
      if is_quick and code <= QUICK_TRY then
        -- Tokens only have to grow per key, so the free keys of a batch share one.
        tokens = tokens or {}
        local token = tokens[tag] or new_token(tag)
        tokens[tag] = token
        if call('EXISTS', name, own .. tag .. 'q' .. key) == 0 then
          call('HSET', name, field, holder_value(kind, token))
          call('PEXPIRE', name, lease)
          reply = token
        end
      elseif code == QUICK_TOKEN and try('HEXISTS', name, field) == 1 then
        call('HSET', name, field, holder_value('w 1', argument))
        raise_counter(tag, argument)
        reply = argument
      elseif code == QUICK_PASS and try('HEXISTS', name, field) == 1 then
        local token = new_token(tag)
        call('HSET', name, field, holder_value(argument, token))
        reply = token
      end

      if not reply and not general then
        opened = opened or {}
        batch.opened = opened
        --@include holders.lua
        --@include queue.lua
        --@include operations.lua
      end
      replies[count] = reply or general(count, code, key, id, tag, argument, freed, heard)
      at, freed, heard = at + width, nil, nil

      if reply and quiet and code <= QUICK_RELEASE then
        --@include streak.lua
      end
    end
  end
end

local input, replies, batch = cjson.decode(ARGV[1]), {}, { run = 0, at = 0 }
local ok, failure = pcall(run, input, replies, batch)
if ok and not batch.opened then return replies end

-- An operation on an opened lock may have written before it failed.
local function describe(cause, key)
  local message = type(cause) == 'table' and cause.err or tostring(cause)
  return batch.opened and batch.opened[key] and message .. ' (partly run)' or message
end

local failed_run, failed_at = 0, 0
while not ok do
  -- No operation caused it, so it would come again for ever.
  if batch.run == failed_run and batch.at == failed_at then error(failure) end
  failed_run, failed_at = batch.run, batch.at
  replies[#replies + 1] = describe(failure, input[batch.run][batch.at])
  ok, failure = pcall(run, input, replies, batch)
end

for key, lock in pairs(batch.opened or {}) do
  ok, failure = pcall(batch.close, lock)
  for _, index in ipairs(ok and {} or lock.operations) do replies[index] = describe(failure, key) end
end
return replies
