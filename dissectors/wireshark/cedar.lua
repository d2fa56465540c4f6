-- Wireshark dissector for CEDAR, HTCondor's wire protocol. For Lua 5.2 to 5.4.
-- The first pass decides what each packet holds; later passes, in any order, only display that.

-- The plug-in may be both installed and named by -X, and a protocol can register only once.
if package.loaded["condorcap.cedar"] then
    return
end
package.loaded["condorcap.cedar"] = true

local folder = debug.getinfo(1, "S").source:match("^@?(.*[/\\])") or ""
local messages = assert(loadfile(folder .. "cedar_message.lua"))()
local tcp = assert(loadfile(folder .. "cedar_tcp.lua"))(messages)
local udp = assert(loadfile(folder .. "cedar_udp.lua"))(messages)
messages.read_commands(folder .. "../cedar/commands.csv")

local COLLECTOR_PORT = 9618
local UDP_PORT_TYPE = 3
-- Wireshark gives up on a packet with a million items.
local ATTRIBUTES_PER_MESSAGE = 400000

local cedar = Proto("cedar", "HTCondor CEDAR")
local fields = {
    command = ProtoField.uint32("cedar.command", "Command", base.DEC, messages.command_names),
    size = ProtoField.uint32("cedar.size", "Message size"),
    partial = ProtoField.bool("cedar.partial", "Part of the message may be missing"),
    ad = ProtoField.uint32("cedar.ad", "ClassAd attributes"),
    attr = ProtoField.string("cedar.attr", "Attribute"),
    tcp_last = ProtoField.bool("cedar.tcp.last", "Last frame"),
    tcp_length = ProtoField.uint32("cedar.tcp.length", "Frame length"),
    tcp_unframed = ProtoField.uint32("cedar.tcp.unframed", "Bytes outside any whole frame"),
    fragment = ProtoField.uint16("cedar.udp.fragment", "Fragment"),
    udp_last = ProtoField.bool("cedar.udp.last", "Last fragment"),
    sender = ProtoField.bytes("cedar.udp.sender", "Sending process"),
    number = ProtoField.uint16("cedar.udp.message", "Message number"),
    duplicate = ProtoField.bool("cedar.udp.duplicate", "Duplicate fragment"),
    reassembled_in = ProtoField.framenum("cedar.udp.reassembled_in", "Reassembled in"),
    encrypted = ProtoField.bool("cedar.udp.encrypted", "Encrypted"),
    key_id = ProtoField.string("cedar.udp.key_id", "Key id"),
    mac = ProtoField.bytes("cedar.mac", "MAC"),
}
local fragment_missing = ProtoExpert.new("cedar.udp.fragment_missing",
    "Message lacks a fragment", expert.group.SEQUENCE, expert.severity.WARN)
cedar.fields = fields
cedar.experts = { fragment_missing }
cedar.prefs.show_secrets = Pref.bool("Show secrets", false,
    "Show claim ids, transfer keys and tokens in ClassAd attributes")

local connections, senders, decisions

function cedar.init()
    connections, senders, decisions = {}, {}, {}
end

local function escape(control)
    return ("\\x%02x"):format(control:byte(-1))
end

local function printable(text, range)
    if text:find("^[ -~]*$") then
        return text
    end
    text = range:stringz(ENC_UTF_8)
    return (text:gsub("[\1-\31\127]", escape):gsub("\194[\128-\159]", escape))
end

local function add_protocol(tvb, pinfo, root)
    if tostring(pinfo.cols.protocol) ~= "CEDAR" then
        pinfo.cols.protocol = "CEDAR"
        pinfo.cols.info = ""
    end
    return root:add(cedar, tvb())
end

local function summarise(pinfo, text)
    pinfo.cols.info:append(text .. " ")
    pinfo.cols.info:fence()
end

local function show_ads(tree, tvb)
    local bytes, show_secrets = tvb:raw(), cedar.prefs.show_secrets
    local ads, cut_short = messages.ads(bytes, ATTRIBUTES_PER_MESSAGE)
    for _, ad in ipairs(ads) do
        local subtree = tree:add(fields.ad, tvb(ad.first - 1, 8), ad.count)
        for _, span in ipairs(ad) do
            local range = tvb(span.first - 1, span.last - span.first + 1)
            local text = printable(bytes:sub(span.first, span.last), range)
            local shown = show_secrets and text or messages.redact(text)
            -- Exports give the bytes under a field as well, so a redacted one covers none.
            subtree:add(fields.attr, shown == text and range or range(0, 0), shown)
        end
        if #ad < ad.count then
            subtree:append_text((" (%d readable)"):format(#ad))
        end
    end
    if cut_short then
        tree:add("Further ClassAds are not shown"):set_generated()
    end
end

-- `range` holds the message, unless it was joined from several pieces and has its own bytes.
local function show_message(pinfo, tree, message, range)
    local name = messages.command_names[message.command] or message.command
        or message.encrypted and "Encrypted" or "Message"
    summarise(pinfo, ("%s (%d bytes)"):format(name, message.size))
    if message.command then
        tree:add(fields.command, message.command):set_generated()
    end
    tree:add(fields.size, message.size):set_generated()
    if message.partial then
        tree:add(fields.partial, true):set_generated()
    end
    if not message.encrypted and (tree:referenced(fields.attr) or tree:referenced(fields.ad)) then
        show_ads(tree, message.bytes and ByteArray.new(message.bytes, true):tvb("CEDAR message")
            or range:tvb())
    end
end

local function split_segment(tvb, pinfo)
    local source = tostring(pinfo.src) .. " " .. pinfo.src_port
    local destination = tostring(pinfo.dst) .. " " .. pinfo.dst_port
    local forward = source < destination
    local key = forward and source .. " " .. destination or destination .. " " .. source
    local connection = connections[key] or tcp.new_connection()
    connections[key] = connection
    local side = connection.sides[forward and 1 or 2]
    local pieces = tcp.split(connection, side, tvb:raw(), pinfo.can_desegment > 0)
    return (connection.framed or pieces.wait_at) and pieces or nil
end

local function dissect_tcp(tvb, pinfo, root)
    -- TCP calls twice for a segment that ends one frame and starts another.
    local call = ("%d %d %d"):format(pinfo.number, tvb:offset(), tvb:len())
    if not pinfo.visited then
        decisions[call] = split_segment(tvb, pinfo)
    end
    local pieces = decisions[call]
    if not pieces then
        return 0
    end
    local tree = #pieces > 0 and add_protocol(tvb, pinfo, root)
    for _, piece in ipairs(pieces) do
        local offset = piece.at - 1
        if piece.unframed then
            tree:add(fields.tcp_unframed, tvb(offset, piece.unframed), piece.unframed)
            summarise(pinfo, ("Unframed (%d bytes)"):format(piece.unframed))
        else
            tree:add(fields.tcp_last, tvb(offset, 1))
            tree:add(fields.tcp_length, tvb(offset + 1, 4))
            if piece.header_size > 5 then
                tree:add(fields.mac, tvb(offset + 5, 16))
            end
            if piece.message then
                local payload = tvb(offset + piece.header_size, piece.length)
                show_message(pinfo, tree, piece.message, payload)
            else
                summarise(pinfo, ("Frame (%d bytes, more follow)"):format(piece.length))
            end
        end
    end
    if pieces.wait_at then
        pinfo.desegment_offset = pieces.wait_at - 1
        pinfo.desegment_len = pieces.missing or DESEGMENT_ONE_MORE_SEGMENT
    end
    return tvb:len()
end

local function show_security(tree, tvb, offset, data)
    local header = udp.security_header(data:sub(offset + 1))
    if not header then
        return
    end
    local subtree = tree:add(tvb(offset, 10), "Security header")
    subtree:add(fields.encrypted, tvb(offset + 4, 2), header.encrypted)
    local function add_key_id(at, size)
        if size > 0 then
            subtree:add(fields.key_id, tvb(at, size), (tvb:raw(at, size):gsub("[^ -~]", escape)))
        end
    end
    if header.mac_key_size then
        add_key_id(offset + 10, header.mac_key_size)
        subtree:add(fields.mac, tvb(offset + 10 + header.mac_key_size, 16))
    end
    if header.encrypted then
        add_key_id(offset + header.size - header.key_size, header.key_size)
    end
end

local function report_missing(tree, group)
    tree:add_proto_expert_info(fragment_missing, ("Message %d (packet %d) lacks fragment %s")
        :format(group.number, group.latest_frame, udp.missing(group)))
end

local function dissect_fragment(tvb, pinfo, tree, data)
    local number = tvb(9, 2):uint()
    tree:add(fields.udp_last, tvb(8, 1))
    tree:add(fields.fragment, tvb(9, 2))
    tree:add(fields.sender, tvb(13, 10))
    tree:add(fields.number, tvb(23, 2))
    summarise(pinfo, ("Fragment %d of message %d"):format(number, tvb(23, 2):uint()))
    if number == 0 then
        show_security(tree, tvb, udp.FRAGMENT_HEADER, data)
    end

    if not pinfo.visited then
        local route = ("%s %s %d"):format(tostring(pinfo.src), tostring(pinfo.dst), pinfo.dst_port)
        decisions[pinfo.number] = udp.add(senders, route, data, pinfo.number, pinfo.abs_ts)
    end
    local record = decisions[pinfo.number]
    if not record then
        return
    end
    local group = record.group
    if record.duplicate then
        tree:add(fields.duplicate, true):set_generated()
    elseif group.latest_frame ~= pinfo.number then
        if group.message then
            tree:add(fields.reassembled_in, group.latest_frame):set_generated()
        end
    elseif group.message then
        show_message(pinfo, tree, group.message)
    elseif pinfo.visited or group.last == number then
        report_missing(tree, group)
    end
    -- A single pass learns that a last fragment is missing only when the sender moves on.
    if record.abandoned and not pinfo.visited then
        report_missing(tree, record.abandoned)
    end
end

local function dissect_udp(tvb, pinfo, root)
    local data = tvb:raw()
    if udp.is_fragment(data) then
        dissect_fragment(tvb, pinfo, add_protocol(tvb, pinfo, root), data)
    elseif udp.security_header(data) or messages.looks_like_cedar(data)
        or messages.is_lone_command(data)
    then
        local tree = add_protocol(tvb, pinfo, root)
        show_security(tree, tvb, 0, data)
        show_message(pinfo, tree, udp.read_message(data, tvb:len() < tvb:reported_len()), tvb())
    else
        return 0
    end
    return tvb:len()
end

-- The copy of a packet inside an ICMP error is not another packet.
local function is_readable(tvb, pinfo)
    return tvb:len() > 0 and not pinfo.in_error_pkt
end

function cedar.dissector(tvb, pinfo, root)
    if not is_readable(tvb, pinfo) then
        return 0
    end
    return (pinfo.port_type == UDP_PORT_TYPE and dissect_udp or dissect_tcp)(tvb, pinfo, root)
end

cedar:register_heuristic("tcp", function(tvb, pinfo, root)
    if is_readable(tvb, pinfo) and tvb(0, 1):uint() <= 1 and tcp.looks_like_cedar(tvb:raw()) then
        pinfo.conversation = cedar
        return dissect_tcp(tvb, pinfo, root) > 0
    end
    return false
end)
cedar:register_heuristic("udp", function(tvb, pinfo, root)
    return is_readable(tvb, pinfo) and dissect_udp(tvb, pinfo, root) > 0
end)
DissectorTable.get("tcp.port"):add(COLLECTOR_PORT, cedar)
DissectorTable.get("udp.port"):add(COLLECTOR_PORT, cedar)
