-- Learns what a server allows, once per connection. Changes nothing.
--
-- KEYS     none
-- ARGV     a channel of ours, a channel of Redisson's, and on Cluster a key of another primary
-- result   { may publish to Redisson, one script may serve many slots }

redis.call('PUBLISH', ARGV[1], '')
local redisson = redis.pcall('PUBLISH', ARGV[2], '0')
-- Mixing slots is safe only where a script is refused the keys of another primary.
local foreign = ARGV[3] and redis.pcall('EXISTS', ARGV[3])
local checks = type(foreign) == 'table' and string.find(foreign.err, 'non local key', 1, true)
-- These two put such a script's keys in the wrong slots when they load their AOF.
local misplaces = redis.VALKEY_VERSION == '9.0.0' or redis.VALKEY_VERSION == '9.0.1'
return { type(redisson) == 'number' and 1 or 0, checks and not misplaces and 1 or 0 }
