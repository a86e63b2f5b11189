-- Learns what a server allows, once per connection. Changes nothing.
--
-- KEYS     none
-- ARGV     a channel of ours, a channel of Redisson's, and on Cluster a key of another primary
-- result   { may publish to Redisson, checks the slot of every key that a script touches }

redis.call('PUBLISH', ARGV[1], '')
local redisson = redis.pcall('PUBLISH', ARGV[2], '0')
local foreign = ARGV[3] and redis.pcall('EXISTS', ARGV[3])
local checks = type(foreign) == 'table' and string.find(foreign.err, 'non local key', 1, true)
return { type(redisson) == 'number' and 1 or 0, checks and 1 or 0 }
