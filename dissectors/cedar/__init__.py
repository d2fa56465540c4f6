"""CEDAR, the wire protocol of HTCondor."""
