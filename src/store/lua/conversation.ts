const shared = `
local soundKeys = {}
local function isSound(name, command)
  if soundKeys[name] == nil then soundKeys[name] = not failed(try(command, name)) end
  return soundKeys[name]
end

-- A change is { members to remove, scores and members to add }, for the sorted set at the same place after 'offset'.
local function areSound(keys, offset, changes)
  for at = 1, #changes do
    if not isSound(keys[offset + at], 'ZCARD') then return false end
  end
  return true
end
local function changeIndexes(keys, offset, changes)
  for at, change in ipairs(changes) do
    callWith('ZREM', keys[offset + at], change[1])
    callWith('ZADD', keys[offset + at], change[2])
  end
end

-- Counts are added once for the whole batch, and are no reason to fail it.
local totals = {}
local function count(name, amounts)
  local total = totals[name] or {}
  totals[name] = total
  for at = 1, #amounts, 2 do total[amounts[at]] = (total[amounts[at]] or 0) + amounts[at + 1] end
end
finish = function()
  for name, total in pairs(totals) do
    for field, amount in pairs(total) do
      if amount ~= 0 then try('HINCRBY', name, field, string.format('%d', amount)) end
    end
  end
end`;

export const commit = `${shared}

local settingsIds = {}

-- Puts a block in the place of the entries from 'from' on. Each place after its first holds the distance back to it.
local function seal(journal, from, length, block)
  if from == 0 then call('DEL', journal) else call('LTRIM', journal, 0, from - 1) end
  local places = { ARGV[3 + block] }
  for distance = 1, length - 1 do places[distance + 1] = tostring(distance) end
  callWith('RPUSH', journal, places)
end

-- A hash that once held a long value keeps its large encoding until it is made anew.
local function shrink(records)
  if call('HLEN', records) > 64 then return end
  local fields = call('HGETALL', records)
  call('DEL', records)
  callWith('HSET', records, fields)
end

-- Keys: records, journal, settings, counts, then one sorted set for each of the changes.
-- Gives 'stored', 'lost_race', 'too_late', 'new_settings' or 'corrupt'. All is checked before the first write.
local function serve(keys, head, version, expected, settingsId, validUntil, entries, fields, changes, amounts, wakeup, sealed)
  local records, journal, settings = keys[1], keys[2], keys[3]
  local found, length = try('HGET', records, 'head'), try('LLEN', journal)
  if failed(found) or failed(length) or not areSound(keys, 4, changes) then return 'corrupt' end
  if (found or '') ~= head then return 'lost_race' end
  if length ~= version then return 'corrupt' end
  for at = 1, #expected, 2 do
    if (call('HGET', records, expected[at]) or '') ~= expected[at + 1] then return 'lost_race' end
  end
  if validUntil > 0 and now >= validUntil then return 'too_late' end
  settingsIds[settings] = settingsIds[settings] or try('HGET', settings, 'id') or ''
  if settingsIds[settings] ~= settingsId then return 'new_settings' end

  if sealed then seal(journal, unpack(sealed)) else callWith('RPUSH', journal, entries) end
  callWith('HSET', records, fields)
  if sealed then shrink(records) end
  changeIndexes(keys, 4, changes)
  count(keys[4], amounts)
  wakeups[#wakeups + 1] = wakeup
  return 'stored'
end`;

export const erase = `${shared}

-- Keys: records, journal, live text, counts, then one sorted set for each of the changes.
-- An empty head erases whatever is there. Gives 'erased' or 'lost_race'.
local function serve(keys, head, changes, amounts, wakeup)
  if head ~= '' and try('HGET', keys[1], 'head') ~= head then return 'lost_race' end
  if not areSound(keys, 4, changes) then return 'corrupt' end
  call('UNLINK', keys[1], keys[2], keys[3])
  changeIndexes(keys, 4, changes)
  count(keys[4], amounts)
  wakeups[#wakeups + 1] = wakeup
  return 'erased'
end`;

export const load = `
-- Keys: records.
-- Gives the names and values of those fields that exist, and of the working set's, or 'corrupt'.
local function serve(keys, names)
  local workingSet = try('HGET', keys[1], 'workingSet')
  if failed(workingSet) then return 'corrupt' end
  local fields, seen = {}, {}
  local function add(name)
    local value = not seen[name] and call('HGET', keys[1], name)
    seen[name] = true
    if value then fields[#fields + 1] = name; fields[#fields + 1] = value end
  end
  for _, name in ipairs(names) do add(name) end
  for name in string.gmatch(workingSet or '', '%S+') do add(name) end
  return fields
end`;

export const markDamaged = `
-- Keys: records. A conversation that was deleted meanwhile stays so.
local function serve(keys, index, wakeup)
  if call('EXISTS', keys[1]) == 1 then call('HSET', keys[1], 'damaged', index) end
  wakeups[#wakeups + 1] = wakeup
  return 'stored'
end`;
