-- Runs a batch of operations. Each may safely run twice, and one that fails harms no other.
--
-- KEYS     the keys that the server routes and checks by; all names are made again from ARGV
-- ARGV[1]  JSON: prefix, owner, pid, lease, layout, clock offset (or false), time of sending, and then
--          for each operation: code, key, holder, slot tag (if sharded), argument (from PLAIN_TOKEN on)
-- result   one reply per operation (see operations.lua); a string is an error
--
-- This file holds what a plain lock needs while nobody waits for it. The rest is only set up on demand.

local input = cjson.decode(ARGV[1])
local prefix, owner, pid, renewed_lease, layout = input[1], input[2], input[3], input[4], input[5]
local PLAIN_CLAIM, PLAIN_TRY, PLAIN_RELEASE, PLAIN_TOKEN, PLAIN_RENEW = 1, 2, 3, 4, 5
local call, try, format, find, type = redis.call, redis.pcall, string.format, string.find, type
local sharded, stem = layout ~= 'single', owner .. ':'
-- No UTF-8 text has this byte, so no user's key can collide with ours.
local own = prefix .. '\255'

local clock, clock_text
local function micros()
  if not clock then
    local time = call('TIME')
    clock, clock_text = time[1] * 1000000 + time[2], format('%s%06d', time[1], time[2])
  end
  return clock
end

-- For the reply to a hash command: a key of another type counts as an empty hash.
local function unless_foreign(reply)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not find(reply.err, 'WRONGTYPE', 1, true) then error(reply) end
end

-- Raises a counter to at least `token`, and returns what it was. Writing first saves a command.
local counters = {}
local function raise_counter(tag, token)
  local last, name = counters[tag], own .. tag .. 't'
  if not last then
    last = tonumber(call('SET', name, token == clock and clock_text or token, 'GET')) or 0
    if last > token then call('SET', name, last) end
  elseif last < token then
    call('SET', name, token)
  end
  counters[tag] = math.max(last, token)
  return last
end

-- The clock keeps tokens growing when the counter is lost, and the counter when the clock goes back.
local function new_token(tag)
  local last = raise_counter(tag, micros())
  if last >= clock then raise_counter(tag, last + 1) end
  return counters[tag]
end

-- A holder's value: format, mode, permits, token, time of the grant, end of minHold, pid.
local plain_values = {}
local function plain_value(token)
  local text = token == micros() and clock_text or format('%.0f', token)
  plain_values[token] = 'nrl1 w 1 ' .. text .. ' ' .. string.sub(clock_text, 1, -4) .. ' 0 ' .. pid
  return plain_values[token]
end

-- Tells Redisson's waiters that the key is free, and returns whether there are any.
local function announce(name)
  local channel = find(name, '{', 1, true) and 'redisson_lock__channel:' .. name
    or 'redisson_lock__channel:{' .. name .. '}'
  local by_slot = sharded and redis.REDIS_VERSION_NUM and try('SPUBLISH', channel, '0')
  local by_all = (not by_slot or layout == 'proxied') and try('PUBLISH', channel, '0')
  -- Each is a count, an error or nothing.
  return by_all ~= 0 and type(by_all) == 'number' or by_slot and by_slot ~= 0 and type(by_slot) == 'number'
end

-- Tokens only have to grow per key, so the free keys of a batch share one.
local batch_tokens, replies, opened, general = {}, {}, {}, nil

local function load_general()
  --@include holders.lua
  --@include queue.lua
  --@include operations.lua
end

local FIRST, last = 8, #input
local width = sharded and 4 or 3

-- On one server, a single command shows that none of a long batch's keys has a queue.
local unqueued = false
if not sharded and last > FIRST + 4 * width then
  local queues, count, at = {}, 0, FIRST
  while at < last do
    if input[at] < PLAIN_TOKEN then
      count = count + 1
      queues[count] = own .. 'q' .. input[at + 1]
    end
    at = at + (input[at] < PLAIN_TOKEN and width or width + 1)
  end
  unqueued = count > 0 and try('EXISTS', unpack(queues)) == 0
end

local at, index, key, model = FIRST, 0, nil, nil

-- Runs the operations from `at` on. One loop with no call per operation, because this is the hot path.
local function run()
  local last_id, field, model_id
  while at < last do
    local code, id, tag, argument = input[at], input[at + 2], sharded and input[at + 3] or '', nil
    key, index, at = input[at + 1], index + 1, at + width
    if code >= PLAIN_TOKEN then argument, at = input[at], at + 1 end
    if id ~= last_id then last_id, field = id, stem .. id end
    local name, reply, freed, heard = prefix .. key, nil, nil, nil

    if code == PLAIN_TOKEN then
      reply = unless_foreign(try('HEXISTS', name, field)) == 1 and argument or 0
      if reply > 0 then
        call('HSET', name, field, plain_values[reply] or plain_value(reply))
        if (counters[tag] or 0) < reply then raise_counter(tag, reply) end
      end
    elseif opened[key] then
      -- What the general code knows of this key must stay true.
    elseif code == PLAIN_RENEW then
      if try('HEXISTS', name, field) == 1 and call('PTTL', name) < argument then
        reply = call('PEXPIRE', name, argument)
      end
    elseif code == PLAIN_RELEASE then
      local queued = not unqueued and call('EXISTS', own .. tag .. 'q' .. key) == 1
      local removed = try('HDEL', name, field)
      freed = removed == 1 or unless_foreign(removed) == 1
      heard = freed and announce(name)
      if freed and not heard and not queued then reply = 1 end
    elseif code <= PLAIN_TRY then
      local token = batch_tokens[tag] or new_token(tag)
      batch_tokens[tag] = token
      -- Callers with one id get copies of one hash: a command each instead of three.
      if model_id ~= id and unqueued and input[at + 2] == id then
        model, model_id = own .. 'model', nil
        call('DEL', model)
        call('HSET', model, field, plain_values[token] or plain_value(token))
        call('PEXPIRE', model, renewed_lease)
        model_id = id
      end
      if model_id == id and try('COPY', model, name) == 1 then
        reply = token
      elseif call('EXISTS', name, own .. tag .. 'q' .. key) == 0 then
        call('HSET', name, field, plain_values[token] or plain_value(token))
        call('PEXPIRE', name, renewed_lease)
        reply = token
      end
    end
    if not reply then
      general = general or load_general()
      reply = general.run(index, code, key, id, tag, argument, freed, heard)
    end
    replies[index] = reply
  end
end

-- An operation on an opened lock may have written before it failed.
local function describe(failure, failed_key)
  local message = type(failure) == 'table' and failure.err or tostring(failure)
  return opened[failed_key] and message .. ' (partly run)' or message
end

repeat
  local ok, failure = pcall(run)
  if not ok then replies[index] = describe(failure, key) end
until ok
if model then try('DEL', model) end

for _, lock in pairs(opened) do
  local ok, failure = pcall(general.close, lock)
  if not ok then
    for _, failed in ipairs(lock.operations) do replies[failed] = describe(failure, lock.key) end
  end
end

return replies
