"""A real Slurm of one node, which listens only on this machine and keeps all files in a folder."""

import getpass
import os
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from processes import wait_for

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
KillWait=60
EnforcePartLimits=ALL
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES MaxTime=1-00 State=UP GraceTime=30
PartitionName=gpu Nodes=ALL State=UP GraceTime=30
PartitionName=urgent Nodes=ALL PriorityTier=2 State=UP
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(home):
    """Yields the variables that point Slurm's commands at it."""
    host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
    settings = SETTINGS.format(host=host, ports=ports, user=getpass.getuser(), home=home)
    (home / "slurm.conf").write_text(settings)
    (home / "key").touch(0o600)
    (home / "key").write_bytes(secrets.token_bytes(128))
    variables = {"SLURM_CONF": str(home / "slurm.conf")}
    options = {"env": os.environ | variables, "text": True}

    def ask(*command):
        return subprocess.run(command, capture_output=True, **options).stdout.strip()

    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((home / f"{command[0]}.log").open("w"))
            daemon = subprocess.Popen(command, stdout=log, stderr=log, **options)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        files = {
            "key-file": "key",
            "socket": "munge.socket",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        start("munged", "-F", "--force", *(f"--{k}={home / name}" for k, name in files.items()))
        wait_for((home / "munge.socket").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", 90)
        try:
            yield variables
        finally:
            ask("scancel", "--me")
            wait_for(lambda: not ask("squeue", "--noheader"), 90)
