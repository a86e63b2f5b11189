-- Fencing tokens. Part of batch.lua; sets `clock`, `raise_counter`, `new_token` and `holder_value`.
--
-- own .. tag .. 't'  the last token that was drawn or reserved, for all keys of one slot tag

local time = call('TIME')
local clock_text = time[1] .. string.sub('00000', #time[2]) .. time[2]
local counters, valued_kind, valued, value = {}, nil, nil, nil
-- In microseconds.
clock = tonumber(clock_text)

-- Raises a counter to at least `token`, and returns what it was. Writing first saves a command.
function raise_counter(tag, token)
  local last = counters[tag]
  if not last then
    local name = own .. tag .. 't'
    last = tonumber(call('SET', name, token == clock and clock_text or token, 'GET')) or 0
    if last > token then call('SET', name, last) end
  elseif last < token then
    call('SET', own .. tag .. 't', token)
  end
  counters[tag] = last > token and last or token
  return last
end

-- The clock keeps tokens growing when the counter is lost, and the counter when the clock goes back.
function new_token(tag)
  local last = raise_counter(tag, clock)
  if last >= clock then raise_counter(tag, last + 1) end
  return counters[tag]
end

-- A new holder's value, as `write_holder` would make it. `kind` is 'MODE PERMITS'.
function holder_value(kind, token)
  if token ~= valued or kind ~= valued_kind then
    local text = token == clock and clock_text or string.format('%.0f', token)
    valued_kind, valued = kind, token
    value = 'nrl1 ' .. kind .. ' ' .. text .. ' ' .. string.sub(clock_text, 1, -4) .. ' 0 ' .. pid
  end
  return value
end
