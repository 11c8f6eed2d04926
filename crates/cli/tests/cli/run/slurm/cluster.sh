#!/bin/sh
# cluster.sh FOLDER [SETTING...]: a real Slurm whose `node` claims 8 CPUs, 8 GB and 2 GPUs. The partition `pair`
# has a second node too, `spare`.
#
# It has a network and processes of its own, so nothing outside can reach it, and all of it ends
# when standard input does. Put FOLDER/bin first on PATH to use it; FOLDER/calls lists what was
# asked. It prints "ready" when the nodes are. It needs root, and Debian's slurmctld and slurmd.
set -eu
folder=$1
export SLURM_CONF="$folder/slurm.conf" PATH="$PATH:/usr/sbin"

if [ $$ = 1 ]; then
    ip link set lo up
    # Slurm resolves no address unless the host has one besides 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    slurmctld -D 2>"$folder/slurmctld.log" &
    for node in node spare; do slurmd -D -N $node 2>"$folder/$node.log" & done
    for _ in $(seq 300); do
        [ "$(sinfo --noheader --partition pair --format %T 2>/dev/null)" = idle ] && echo ready && break
        sleep 0.1
    done
    exec >&-
    # Each line is a command to run in here.
    while read -r line; do eval "$line"; done
    exit
fi

shift
host=$(uname -n | cut -d. -f1)
mkdir -p "$folder/bin" "$folder/state" "$folder/node" "$folder/spare"
touch "$folder/gpu0" "$folder/gpu1"
echo "NodeName=node Name=gpu File=$folder/gpu[0-1]" >"$folder/gres.conf"
# Later versions would enter this machine's cgroups, and earlier ones lack this setting.
[ "$(slurmd -V | tr -cd 0-9 | cut -c1-4)" -lt 2405 ] || echo CgroupPlugin=disabled >"$folder/cgroup.conf"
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
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=node NodeHostname=$host NodeAddr=127.0.0.1 Port=17001 CPUs=8 RealMemory=8000 Gres=gpu:2
NodeName=spare NodeHostname=$host NodeAddr=127.0.0.1 Port=17002 CPUs=8 RealMemory=8000
PartitionName=pair Nodes=node,spare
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
