#!/bin/bash
# A worker on one node, from an installed codes-hpo. For more, or for GPUs:
#   sbatch --array=1-8 --gpus=1 worker.sbatch SERVER:6379 TOKEN_FILE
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
usage="usage: sbatch worker.sbatch HOST:PORT TOKEN_FILE"
address=${1:?$usage}
export CODES_TOKEN_FILE=${2:?$usage}
unset CODES_TOKEN
# A job without GPUs must not offer the node's, where the site does not hide them.
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-}

# On the node's own disk, and this job's alone.
CODES_HOME=$(mktemp -d -t codes-worker.XXXXXX)
export CODES_HOME

# With exec, the worker itself gets the signal. No srun, which answers SIGTERM by killing its tasks.
exec codes worker --address "$address" --wait 30m
