"""TCP reassembly and measurement, with no knowledge of what the streams carry."""
