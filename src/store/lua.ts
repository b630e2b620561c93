// The scripts are strings, so that they survive any bundler.
//
// Each serves a batch of requests. ARGV[1] is the wakeup channel; then every request takes its own KEYS
// and ARGV in the order that its header gives. The reply is Redis's time in ms, then one result a request.

const script = (
  flags: string,
  request: string,
  publishes = request.includes('wakeups'),
) => `#!lua${flags && ` flags=${flags}`}
local keyAt, argAt = 0, 1
local function key() keyAt = keyAt + 1; return KEYS[keyAt] end
local function arg() argAt = argAt + 1; return ARGV[argAt] end
-- A count, then that many values, as their first and last positions in ARGV.
local function list()
  local count = tonumber(arg())
  argAt = argAt + count
  return argAt - count + 1, argAt
end
-- unpack takes about 8,000 values. An even stride keeps pairs together.
local function callWith(command, name, from, to)
  for at = from, to, 4000 do redis.call(command, name, unpack(ARGV, at, math.min(at + 3999, to))) end
end
local function failed(reply) return type(reply) == 'table' and reply.err ~= nil end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local wakeups = {}

local function serve()
${request}
end

if ${publishes} and not redis.acl_check_cmd('PUBLISH', ARGV[1], '') then
  return redis.error_reply('NOPERM it may not publish to ' .. ARGV[1] .. ', so nothing was stored')
end
local results = { now }
while argAt < #ARGV do results[#results + 1] = serve() end
if #wakeups > 0 then redis.call('PUBLISH', ARGV[1], table.concat(wakeups, ' ')) end
return results`;

const commit = `
  -- KEYS  records, journal, then one sorted set for each index change
  -- ARGV  expected head, expected version, operation mark, validUntil, wakeups,
  --       list of entries, list of record fields and values,
  --       count of index changes, then for each: list of members to remove, list of scores and members to add
  -- Gives 'stored', 'lost_race', 'too_late' or 'corrupt'. All is checked before the first write.
  local records, journal = key(), key()
  local head, version, mark, validUntil, wakeup = arg(), tonumber(arg()), arg(), tonumber(arg()), arg()
  local entriesFrom, entriesTo = list()
  local fieldsFrom, fieldsTo = list()
  local changes, indexesAreSound = {}, true
  for at = 1, tonumber(arg()) do
    local index = key()
    local removeFrom, removeTo = list()
    changes[at] = { index, removeFrom, removeTo, list() }
    indexesAreSound = indexesAreSound and not failed(redis.pcall('ZCARD', index))
  end

  local found, length = redis.pcall('HGET', records, 'head'), redis.pcall('LLEN', journal)
  if failed(found) or failed(length) or not indexesAreSound then return 'corrupt' end
  if (found or '') ~= head then
    local entry = redis.call('LINDEX', journal, version)
    if not (found and entry and string.sub(entry, 1, #mark) == mark) then return 'lost_race' end
    -- Our own replay. It writes, so that a WAIT on this connection covers the first time too.
    redis.call('HSET', records, 'head', found)
    return 'stored'
  end
  if length ~= version then return 'corrupt' end
  if validUntil > 0 and now >= validUntil then return 'too_late' end

  callWith('RPUSH', journal, entriesFrom, entriesTo)
  callWith('HSET', records, fieldsFrom, fieldsTo)
  for _, change in ipairs(changes) do
    callWith('ZREM', change[1], change[2], change[3])
    callWith('ZADD', change[1], change[4], change[5])
  end
  if wakeup ~= '' then wakeups[#wakeups + 1] = wakeup end
  return 'stored'`;

export const lua = {
  /** Goes through when Redis is full, so that what was begun can be finished. */
  commit: script('allow-oom', commit),
  /** Is refused when Redis is full. */
  commitNewWork: script('', commit),

  load: script(
    'no-writes',
    `
  -- KEYS  records
  -- ARGV  list of fields
  -- Gives the name and value of each of those fields and of the working set's, or 'corrupt'.
  local records = key()
  local from, to = list()
  local workingSet = redis.pcall('HGET', records, 'workingSet')
  if failed(workingSet) then return 'corrupt' end
  local fields, seen = {}, {}
  local function read(name)
    if seen[name] then return end
    seen[name] = true
    fields[#fields + 1] = { name, redis.call('HGET', records, name) }
  end
  for at = from, to do read(ARGV[at]) end
  for name in string.gmatch(workingSet or '', '%S+') do read(name) end
  return fields`,
  ),

  claimOverdue: script(
    'allow-oom',
    `
  -- KEYS  a schedule
  -- ARGV  the latest score that is overdue, the most to claim, a lease in ms
  -- Gives the members claimed. Each is scored with the end of its lease.
  local due = key()
  local members = redis.pcall('ZRANGE', due, '-inf', arg(), 'BYSCORE', 'LIMIT', 0, arg())
  local leaseEnd = now + tonumber(arg())
  if failed(members) then return {} end
  for _, member in ipairs(members) do redis.call('ZADD', due, leaseEnd, member) end
  return members`,
  ),

  appendLiveText: script(
    '',
    `
  -- KEYS  a live text list
  -- ARGV  a batch of text, its time to live in ms, wakeup
  local live = key()
  redis.call('RPUSH', live, arg())
  redis.call('PEXPIRE', live, arg())
  wakeups[#wakeups + 1] = arg()
  return 'stored'`,
  ),
};
