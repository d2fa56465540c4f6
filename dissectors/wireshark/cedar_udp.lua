-- Joins the fragments of CEDAR messages sent over UDP. Positions count from 1.

local messages = ...
local M = { FRAGMENT_HEADER = 25 }

-- Message numbers have 16 bits, so an id seen again after this long belongs to a new message.
local ID_LIFETIME_S = 60
local HAS_MAC, ENCRYPTED, MAC_SIZE = 1, 2, 16

function M.is_fragment(data)
    return #data >= M.FRAGMENT_HEADER and data:find("^MaGic6%.0") ~= nil
end

-- The security header that opens `bytes`, if there is one.
function M.security_header(bytes)
    if not bytes:find("^CRAP\0[\0-\3]....") then
        return nil
    end
    local flags = bytes:byte(6)
    local header = { size = 10, encrypted = flags >= ENCRYPTED }
    if flags % 2 == HAS_MAC then
        header.mac_key_size = messages.unsigned(bytes, 7, 2)
        header.size = header.size + header.mac_key_size + MAC_SIZE
    end
    if header.encrypted then
        header.key_size = messages.unsigned(bytes, 9, 2)
        header.size = header.size + header.key_size
    end
    return header.size <= #bytes and header or nil
end

-- The message in a short datagram, or in joined fragments; `skip` is its security header's size.
function M.read_message(bytes, partial)
    local security = M.security_header(bytes)
    local message = { skip = security and security.size or 0, partial = partial }
    message.size, message.encrypted = #bytes, security and security.encrypted
    if not message.encrypted then
        local exchange = { expects_command = true }
        message.command = messages.follow(exchange, 1, bytes:sub(message.skip + 1))
    end
    return message
end

local function join(group)
    local payloads = {}
    for number = 0, group.last do
        payloads[#payloads + 1] = group.payloads[number]
        if group.truncated[number] then
            break
        end
    end
    local bytes = table.concat(payloads)
    group.message = M.read_message(bytes, next(group.truncated) ~= nil)
    group.message.bytes = not group.message.encrypted and bytes or nil
    group.payloads, group.truncated = nil, nil
end

-- Files a fragment with the others of its message, its group. Returns a record of the datagram,
-- whose `abandoned` is the sender's previous group if that never got its last fragment.
function M.add(senders, route, data, frame, seconds)
    local sender_id, message_number = route .. data:sub(14, 23), messages.unsigned(data, 24, 2)
    local sender = senders[sender_id] or {}
    local group = sender[message_number]
    local record = {}
    if not group or math.abs(seconds - group.seconds) > ID_LIFETIME_S then
        group = { number = message_number, payloads = {}, truncated = {}, count = 0, highest = 0 }
        record.abandoned = sender.newest and not sender.newest.last and sender.newest or nil
        senders[sender_id], sender[message_number], sender.newest = sender, group, group
    end
    record.group, group.seconds = group, seconds

    local number = messages.unsigned(data, 10, 2)
    if group.message or group.payloads[number] or number > (group.last or number) then
        record.duplicate = true
        return record
    end
    group.payloads[number] = data:sub(M.FRAGMENT_HEADER + 1)
    group.truncated[number] = #group.payloads[number] < messages.unsigned(data, 12, 2) or nil
    group.count, group.highest = group.count + 1, math.max(group.highest, number)
    group.latest_frame = frame
    if data:byte(9) ~= 0 and number == group.highest then
        group.last = number
    end
    if group.last and group.count == group.last + 1 then
        join(group)
    end
    return record
end

-- In words, the fragments that an unfinished group lacks.
function M.missing(group)
    local numbers = {}
    for number = 0, group.highest do
        if #numbers == 10 then
            return table.concat(numbers, ", ") .. ", ..."
        elseif not group.payloads[number] then
            numbers[#numbers + 1] = number
        end
    end
    if not group.last then
        numbers[#numbers + 1] = (group.highest + 1) .. " onwards"
    end
    return table.concat(numbers, ", ")
end

return M
