#!/usr/bin/env bash
# cluster.sh FOLDER COMMAND...: run COMMAND beside a one-node SLURM, which ends with it.
#
# The cluster has no network. Its jobs cannot write to the folders in READ_ONLY (one to a line),
# and its first job fails. The jobs are listed in FOLDER/jobs.txt afterwards. Needs root.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
dir=$1
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM resolves nothing while 127.0.0.1 is the only address
mkdir -p "$dir"/{etc,state,spool}
mount --bind "$dir/etc" /etc/slurm # the plugin strips SLURM_CONF from jobs
mount -t tmpfs tmpfs /run
mkdir /run/munge

cat >"$dir/prolog" <<'END'
#!/bin/sh
[ "$SLURM_JOB_ID" != 1 ]
END
chmod +x "$dir/prolog"
cat >/etc/slurm/slurm.conf <<END
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=$dir/prolog
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
ReturnToService=2
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
END

mungekey --create --keyfile "$dir/key"
munged --force --key-file "$dir/key" --log-file "$dir/munge.log" --seed-file "$dir/seed"
slurmctld
unshare --mount bash -euc '
    while IFS= read -r folder; do mount --bind -o ro "$folder" "$folder"; done <<<"$READ_ONLY"
    slurmd'

status=0
"$@" || status=$?
squeue --states=all --sort=i --noheader --format='%k|%T|%m|%C' >"$dir/jobs.txt"
exit $status
