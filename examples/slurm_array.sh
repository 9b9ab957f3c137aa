#!/bin/bash
# One run as 16 shards, each with its own GPU and server, all writing to one shared folder.
# Submit it from a shared file system, and submit it again to finish whatever is missing:
#
#   SERVE='your server command, listening on $PORT' \
#       sbatch examples/slurm_array.sh pi05 --name my-checkpoint --out runs/my-checkpoint
#
#SBATCH --job-name=libero-rig
#SBATCH --array=0-15
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

# Fixed, and not the array's size, so that `sbatch --array=3,7` can redo just those shards.
SHARDS=16
# Shards that land on one node must not share a port.
export PORT=$((20000 + SLURM_JOB_ID % 10000))

bash -c "${SERVE:?Set SERVE to the command that starts the server}" &
trap 'kill $!' EXIT

libero-rig run "$@" --server "127.0.0.1:$PORT" --wait 900 --shard "$SLURM_ARRAY_TASK_ID/$SHARDS"
