-- Repeats a quick claim or release for the next keys of its run, as far as all goes as it did for `name`.
-- Part of batch.lua, for keys that have no queue. Moves `at` past them, and nothing here throws.

local from = at
if code == QUICK_RELEASE then
  while at <= last and not (opened and opened[keys[at]]) do
    local next_name = prefix .. keys[at]
    if try('HDEL', next_name, field) ~= 1 then break end
    if announce(next_name, layout, no_braces) then
      freed, heard = true, true
      break
    end
    at = at + 1
  end
else
  -- One command in place of three. It refuses a key that exists.
  while at <= last and not (opened and opened[keys[at]]) and try('COPY', name, prefix .. keys[at]) == 1 do
    at = at + 1
  end
end
if at > from then
  count = count + 1
  replies[count] = from - at
end
