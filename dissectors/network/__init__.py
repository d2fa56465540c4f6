"""From a captured frame to a transport-layer packet: links, tunnels, IP, ICMP and DNS."""
