#!/bin/sh
# cluster.sh FOLDER [SETTING...]: a real Slurm with one node, which claims 8 CPUs, 8 GB and 2 GPUs.
#
# It has a network and processes of its own, so nothing outside can reach it, and all of it ends
# when standard input does. Put FOLDER/bin first on PATH to use it; FOLDER/calls lists what was
# asked. It prints "ready" when the node is. It needs root, and Debian's slurmctld and slurmd.
set -eu
folder=$1
export SLURM_CONF="$folder/slurm.conf" PATH="$PATH:/usr/sbin"

if [ $$ = 1 ]; then
    ip link set lo up
    # Slurm resolves no address unless the host has one besides 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    slurmctld -D 2>"$folder/slurmctld.log" &
    slurmd -D -N node 2>"$folder/slurmd.log" &
    for _ in $(seq 300); do
        [ "$(sinfo --noheader --partition main --format %T 2>/dev/null)" = idle ] && echo ready && break
        sleep 0.1
    done
    exec >&-
    # Each line is a command to run in here.
    while read -r line; do eval "$line"; done
    exit
fi

shift
host=$(uname -n | cut -d. -f1)
mkdir -p "$folder/bin" "$folder/state" "$folder/spool"
touch "$folder/gpu0" "$folder/gpu1"
echo "Name=gpu File=$folder/gpu[0-1]" >"$folder/gres.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
JobAcctGatherType=jobacct_gather/linux
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=node NodeHostname=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes=node Default=YES MaxTime=600
PartitionName=other Nodes=node MaxTime=30
END
printf '%s\n' "$@" >>"$SLURM_CONF"
for name in sbatch squeue scancel sinfo scontrol srun; do
    real=$(command -v "$name")
    cat >"$folder/bin/$name" <<END
#!/bin/sh
export SLURM_CONF='$SLURM_CONF'
[ -z "\${SLURM_JOB_ID-}" ] || exec '$real' "\$@"
printf '%s\n' "$name \$*" >>'$folder/calls'
exec nsenter --net=/proc/$$/ns/net '$real' "\$@"
END
    chmod +x "$folder/bin/$name"
done
exec unshare --net --pid --fork --kill-child --mount-proc sh "$0" "$folder"
