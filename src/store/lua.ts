// The scripts are strings, so that they survive any bundler.
//
// Each serves a batch of requests. ARGV[1] is the wakeup channel, and ARGV[2] the requests' arguments in
// MessagePack, which costs less than an argument apiece. ARGV[3] is a test's lead on the clock. Each request takes its own KEYS, in order. The reply is
// Redis's time in ms, then one result a request.

const script = (flags: string, serve: string) => `#!lua${flags && ` flags=${flags}`}
local keysTaken = 0
local function key() keysTaken = keysTaken + 1; return KEYS[keysTaken] end
local function failed(reply) return type(reply) == 'table' and reply.err ~= nil end
-- unpack takes about 8,000 values. An even stride keeps pairs together.
local function callWith(command, name, values)
  for at = 1, #values, 4000 do redis.call(command, name, unpack(values, at, math.min(at + 3999, #values))) end
end

local time = redis.call('TIME')
local redisNow = time[1] * 1000 + math.floor(time[2] / 1000)
local now = redisNow + ARGV[3]
local wakeups = {}
${serve}

if ${serve.includes('wakeups')} and not redis.acl_check_cmd('PUBLISH', ARGV[1], '') then
  return redis.error_reply('NOPERM it may not publish to ' .. ARGV[1] .. ', so nothing was stored')
end
local results = { redisNow }
for at, request in ipairs(cmsgpack.unpack(ARGV[2])) do results[at + 1] = serve(unpack(request)) end
if #wakeups > 0 then redis.call('PUBLISH', ARGV[1], table.concat(wakeups, ' ')) end
return results`;

const commit = `
-- KEYS: records, journal, then one sorted set for each of the changes.
-- A change is { members to remove, scores and members to add }.
-- Gives 'stored', 'lost_race', 'too_late' or 'corrupt'. All is checked before the first write.
local function serve(head, version, operationMark, validUntil, entries, fields, changes, wakeup)
  local records, journal = key(), key()
  local indexes, indexesAreSound = {}, true
  for at = 1, #changes do
    indexes[at] = key()
    indexesAreSound = indexesAreSound and not failed(redis.pcall('ZCARD', indexes[at]))
  end

  local found, length = redis.pcall('HGET', records, 'head'), redis.pcall('LLEN', journal)
  if failed(found) or failed(length) or not indexesAreSound then return 'corrupt' end
  if (found or '') ~= head then
    local entry = redis.call('LINDEX', journal, version)
    local isOurReplay = found and entry and string.sub(entry, 1, #operationMark) == operationMark
    return isOurReplay and 'stored' or 'lost_race'
  end
  if length ~= version then return 'corrupt' end
  if validUntil > 0 and now >= validUntil then return 'too_late' end

  callWith('RPUSH', journal, entries)
  callWith('HSET', records, fields)
  for at, change in ipairs(changes) do
    callWith('ZREM', indexes[at], change[1])
    callWith('ZADD', indexes[at], change[2])
  end
  wakeups[#wakeups + 1] = wakeup
  return 'stored'
end`;

const load = `
-- KEYS: records.
-- Gives the names and values of those fields that exist, and of the working set's, or 'corrupt'.
local function serve(names)
  local records = key()
  local workingSet = redis.pcall('HGET', records, 'workingSet')
  if failed(workingSet) then return 'corrupt' end
  for name in string.gmatch(workingSet or '', '%S+') do names[#names + 1] = name end
  local fields, seen = {}, {}
  for _, name in ipairs(names) do
    local value = not seen[name] and redis.call('HGET', records, name)
    seen[name] = true
    if value then fields[#fields + 1] = name; fields[#fields + 1] = value end
  end
  return fields
end`;

const claimOverdue = `
-- KEYS: a schedule.
-- Gives the members claimed. Each is scored with the end of its lease.
local function serve(latest, limit, leaseMs)
  local schedule = key()
  local members = redis.pcall('ZRANGE', schedule, '-inf', latest, 'BYSCORE', 'LIMIT', 0, limit)
  if failed(members) then return {} end
  for _, member in ipairs(members) do redis.call('ZADD', schedule, now + leaseMs, member) end
  return members
end`;

const appendLiveText = `
-- KEYS: a live text list.
local function serve(batch, timeToLiveMs, wakeup)
  local live = key()
  redis.call('RPUSH', live, batch)
  redis.call('PEXPIRE', live, timeToLiveMs)
  wakeups[#wakeups + 1] = wakeup
  return 'stored'
end`;

export const lua = {
  /** Goes through when Redis is full, so that what was begun can be finished. */
  commit: script('allow-oom', commit),
  /** Is refused when Redis is full. */
  commitNewWork: script('', commit),
  load: script('no-writes', load),
  claimOverdue: script('allow-oom', claimOverdue),
  appendLiveText: script('', appendLiveText),
};
