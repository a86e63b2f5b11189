-- Runs a batch of operations. Each may safely run twice, and one that fails harms no other.
--
-- KEYS     the keys that the server routes and checks by; all names are made again from ARGV
-- ARGV[1]  JSON: prefix, owner, pid, lease, layout, clock offset (or false), time of sending,
--          then five values per operation: code, key, slot tag, holder, argument
-- result   one reply per operation (see operations.lua); a string is an error
--
-- This file holds the two operations that a free, plain lock needs. The rest is only set up on demand.

local input = cjson.decode(ARGV[1])
local prefix, owner, pid, renewed_lease, layout = input[1], input[2], input[3], input[4], input[5]
local HEADER, STRIDE = 7, 5
local PLAIN_CLAIM, PLAIN_RELEASE = 1, 2
local call, format = redis.call, string.format
local stem = owner .. ':'
-- No UTF-8 text has this byte, so no user's key can collide with ours.
local own = prefix .. '\255'

local clock
local function micros()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end

-- A hash command that takes a key of another type for an empty hash.
local function on_hash(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not string.find(reply.err, 'WRONGTYPE', 1, true) then error(reply) end
end

local function holder_value(mode, permits, token, since, keep_until, holder_pid)
  return format('nrl1 %s %d %.0f %.0f %.0f %s', mode, permits, token, since, keep_until, holder_pid)
end

local counters = {}
local function last_token(tag)
  return counters[tag] or tonumber(call('GET', own .. tag .. 't')) or 0
end

local function set_last_token(tag, token)
  call('SET', own .. tag .. 't', token)
  counters[tag] = token
end

-- The clock keeps tokens growing when the counter is lost, and the counter when the clock goes back.
local function new_token(tag)
  local token = math.max(last_token(tag) + 1, micros())
  set_last_token(tag, token)
  return token
end

-- Tokens only have to grow per key, so the free keys of a batch share one. Every claim draws it:
-- the write makes a full or read-only server answer with its error, never with "busy".
local batch_tokens, batch_values = {}, {}
local function batch_token(tag)
  local token = batch_tokens[tag]
  if not token then
    token = new_token(tag)
    batch_tokens[tag] = token
    batch_values[token] = batch_values[token] or holder_value('w', 1, token, math.floor(clock / 1000), 0, pid)
  end
  return token
end

-- Tells Redisson's waiters that the key is free, and returns whether there are any.
local function announce(name)
  local channel = string.find(name, '{', 1, true) and 'redisson_lock__channel:' .. name
    or 'redisson_lock__channel:{' .. name .. '}'
  local sharded = layout ~= 'single' and redis.REDIS_VERSION_NUM
  local heard = sharded and redis.pcall('SPUBLISH', channel, '0')
  if not sharded or layout == 'proxied' then
    local also = redis.pcall('PUBLISH', channel, '0')
    if type(also) == 'number' and also > 0 then return true end
  end
  return type(heard) == 'number' and heard > 0
end

local replies, opened, general = {}, {}, nil

local function load_general()
  --@include holders.lua
  --@include queue.lua
  --@include operations.lua
end

local function run(index, code, key, tag, id, argument)
  local name, freed, heard = prefix .. key, nil, nil
  if code == PLAIN_CLAIM and not opened[key] then
    local token = batch_token(tag)
    if call('EXISTS', name, own .. tag .. 'q' .. key) == 0 then
      call('HSET', name, stem .. id, batch_values[token])
      call('PEXPIRE', name, renewed_lease)
      return token
    end
  elseif code == PLAIN_RELEASE and not opened[key] then
    local queued = call('EXISTS', own .. tag .. 'q' .. key) == 1
    freed = on_hash('HDEL', name, stem .. id) == 1
    heard = freed and announce(name)
    if freed and not heard and not queued then return 1 end
  end
  general = general or load_general()
  return general.run(index, code, key, tag, id, argument, freed, heard)
end

-- An operation on an opened lock may have written before it failed.
local function describe(failure, key)
  return (type(failure) == 'table' and failure.err or tostring(failure)) .. (opened[key] and ' (partly run)' or '')
end

for index = 1, (#input - HEADER) / STRIDE do
  local at = HEADER + (index - 1) * STRIDE
  local ok, reply = pcall(run, index, input[at + 1], input[at + 2], input[at + 3], input[at + 4], input[at + 5])
  replies[index] = ok and reply or describe(reply, input[at + 2])
end

for _, lock in pairs(opened) do
  local ok, failure = pcall(general.close, lock)
  if not ok then
    for _, index in ipairs(lock.operations) do replies[index] = describe(failure, lock.key) end
  end
end

return replies
