-- Cuts a TCP stream into CEDAR frames and joins those into messages. Positions count from 1.

local messages = ...
local M = {}

local HEADER, MAC_HEADER = 5, 21
local FRAME_LIMIT, MESSAGE_LIMIT = 1024 * 1024, 64 * 1024 * 1024
-- A frame that is not the last holds a full buffer: with a MAC, in clear, or under AES.
local FULL_WITH_MAC, FULL, FULL_WITH_AES = 4075, 4091, 4107
local FIRST_AES_FRAME = FULL_WITH_AES + 16
-- 6.8 sends this after a message that just fills its buffer.
local EMPTY_LAST_FRAME = "\1\0\0\0\0"
local FILE_TRANSFERS = { [61000] = true, [61001] = true }

-- The payload length that a valid header at `at` gives, and whether it ends a message.
local function header_at(data, at)
    local flag = data:byte(at)
    if at + HEADER - 1 > #data or flag > 1 then
        return nil
    end
    local length = messages.unsigned(data, at + 1, 4)
    if length > FRAME_LIMIT or length < (flag == 1 and 1 or FULL_WITH_MAC) then
        return nil
    end
    return length, flag == 1
end

local function frames_chain(data, at, header_size)
    for _ = 1, 3 do
        local length = header_at(data, at)
        if not length then
            return false
        end
        at = at + header_size + length
        if at == #data + 1 then
            break
        end
    end
    return true
end

function M.looks_like_cedar(data)
    return header_at(data, 1) and (messages.looks_like_cedar(data:sub(HEADER + 1))
        or messages.looks_like_cedar(data:sub(MAC_HEADER + 1)))
end

-- Small ints and file contents look like headers, so one header alone is rarely enough.
local function is_believable(data, at)
    local length, last = header_at(data, at)
    if not length then
        return false
    elseif not last and (length == FULL or length == FULL_WITH_MAC or length == FULL_WITH_AES) then
        return true
    elseif at == 1 and HEADER + length > #data and length <= FIRST_AES_FRAME then
        return true
    elseif at == 1 and M.looks_like_cedar(data) then
        return true
    end
    return frames_chain(data, at, HEADER) or frames_chain(data, at, MAC_HEADER)
end

local function find_frame(data, from)
    local found = #data + 1
    for _, pattern in ipairs({ "\1\0[\0-\16]", "\0\0\0[\15\16]" }) do
        local at = data:find(pattern, from)
        while at and at < found and not is_believable(data, at) do
            at = data:find(pattern, at + 1)
        end
        found = math.min(found, at or found)
    end
    return found
end

-- No flag announces a MAC: take the size after which the data ends or another header follows.
-- Returns nil while there is too little data to tell.
local function header_size(connection, data, at, length, last)
    if not connection.may_use_mac then
        return HEADER
    end
    local function fits(size)
        return at + size + length == #data + 1 or header_at(data, at + size + length)
    end
    if connection.uses_mac or not last and length == FULL_WITH_MAC then
        connection.uses_mac = true
    elseif fits(HEADER) or length > FULL_WITH_MAC then
        return HEADER
    elseif at + MAC_HEADER + length > #data + 1 then
        return nil
    else
        connection.uses_mac = fits(MAC_HEADER)
    end
    return connection.uses_mac and MAC_HEADER or HEADER
end

local function lose_framing(side)
    side.searching, side.start_unseen, side.payloads, side.size = true, true, {}, 0
end

local function finish_message(connection, side)
    local bytes = table.concat(side.payloads)
    local message = { size = side.size, bytes = #side.payloads > 1 and bytes or nil }
    message.partial = side.size > #bytes or side.start_unseen and not bytes:find("^\0\0\0\0")
    message.command = messages.follow(connection, side, bytes)
    -- Any lone int may be the size of a file, whose contents follow with no framing.
    side.searching = FILE_TRANSFERS[message.command] and #bytes == 8 and bytes:find("[^\0]")
    side.start_unseen, side.payloads, side.size = false, {}, 0
    return message
end

function M.new_connection()
    local connection = { may_use_mac = true, sides = { {}, {} } }
    lose_framing(connection.sides[1])
    lose_framing(connection.sides[2])
    return connection
end

-- Takes the next bytes of one side. Returns a list of pieces, each a frame or unframed bytes.
-- If a frame is unfinished, `wait_at` is its position and `missing` the bytes it lacks, if known.
function M.split(connection, side, data, can_wait)
    local pieces, at = {}, 1
    if side.awaited and data:sub(1, #side.awaited) ~= side.awaited then
        lose_framing(side)
    end
    side.awaited = nil
    while at <= #data do
        local length, last = header_at(data, at)
        if side.size > 0 and data:sub(at, at + HEADER - 1) == EMPTY_LAST_FRAME then
            length, last = 0, true
        end
        local may_become_header = at + HEADER - 1 > #data and data:byte(at) <= 1
        if not (length or may_become_header or side.searching) then
            lose_framing(side)
        end
        if side.searching then
            local found = find_frame(data, at)
            if found > at then
                pieces[#pieces + 1] = { at = at, unframed = found - at }
            end
            at, side.searching = found, found > #data
        else
            local size = length and header_size(connection, data, at, length, last)
            local missing = size and at + size + length - 1 - #data
            local unfinished = not missing or missing > 0
            if unfinished and can_wait then
                pieces.wait_at, pieces.missing, side.awaited = at, missing, data:sub(at, at + 63)
                break
            elseif unfinished then
                pieces[#pieces + 1] = { at = at, unframed = #data - at + 1 }
                lose_framing(side)
                break
            end
            local piece = { at = at, header_size = size, length = length }
            at = at + size + length
            side.size = side.size + length
            if side.size <= MESSAGE_LIMIT then
                side.payloads[#side.payloads + 1] = data:sub(at - length, at - 1)
            end
            piece.message = last and finish_message(connection, side) or nil
            pieces[#pieces + 1], connection.framed = piece, true
        end
    end
    return pieces
end

return M
