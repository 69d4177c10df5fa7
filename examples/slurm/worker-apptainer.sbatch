#!/bin/bash
# A worker on one node, from the image that codes.def builds. For more, or for GPUs:
#   sbatch --array=1-8 --gpus=1 worker-apptainer.sbatch SERVER:6379 TOKEN_FILE codes.sif
#
#SBATCH --job-name=codes-worker
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
# SIGTERM well before the time limit, whatever the site's KillWait. B: sends it to this script.
#SBATCH --signal=B:TERM@90
set -euo pipefail
usage="usage: sbatch worker-apptainer.sbatch HOST:PORT TOKEN_FILE IMAGE"
address=${1:?$usage}
token=$(realpath -e "${2:?$usage}")
image=${3:?$usage}

# The job's environment goes in, for its CPUs and GPUs, but not the site's Python modules.
unset CODES_TOKEN PYTHONPATH PYTHONHOME

# On the node's own disk, and this job's alone.
home=$(mktemp -d -t codes-worker.XXXXXX)
options=(--no-home --bind "$home" --bind "$token:$token:ro")
options+=(--env "CODES_HOME=$home" --env "CODES_TOKEN_FILE=$token")
if [[ -n ${CUDA_VISIBLE_DEVICES:-} ]]; then
  options+=(--nv)
fi

# With exec, Apptainer gets the signal and passes it on. No srun, which answers SIGTERM by killing
# its tasks.
exec apptainer exec "${options[@]}" "$image" codes worker --address "$address" --wait 30m
