-- Sends the raw requests in the file named after `--`, round-robin. Byte 1 separates requests. In a
-- request, each byte 2 is replaced by the request counter, or else each byte 3 by that in 8 digits.
local templates, count = {}, 0

function init(args)
  for raw in assert(io.open(args[1], "rb")):read("*a"):gmatch("[^\1]+") do
    local template = { offset = raw:find("\3") and 10000000 or 0 }
    for fragment in (raw .. "\2"):gmatch("([^\2\3]*)[\2\3]") do
      template[#template + 1] = fragment
    end
    templates[#templates + 1] = template
  end
end

function request()
  local template = templates[count % #templates + 1]
  count = count + 1
  return table.concat(template, tostring(template.offset + count))
end

function done(summary, latency)
  local errors = summary.errors
  io.write(('{"request_count": %d, "rejected_count": %d, "failed_count": %d, "duration_micros": %d, "p99_micros": %d}\n'):format(
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(99)))
end
