"""List each job's long waits, by joining the jobs table to the timeline.

Usage: python examples/job_waits.py [CAPTURE [LOG...]]
"""

import sys

import condorcap

capture = sys.argv[1] if len(sys.argv) > 1 else "pcaps/dns-stall-server/submit.pcap.xz"
result = condorcap.analyze(capture, logs=sys.argv[2:])

silences = result.timeline[result.timeline.kind == "silence"]
for job in result.jobs.itertuples():
    for wait in silences[silences.flow.isin(job.flows)].itertuples():
        print(f"job {job.job}, flow {wait.flow}: waited {wait.duration_s:.0f} s from {wait.time}")
