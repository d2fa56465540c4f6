"""What daemons say to each other above the handshake, a module per conversation."""
