#!/bin/bash
# Usage: sbatch --gres=gpu:4 examples/notebook.sbatch NOTEBOOK.ipynb OUTPUT_DIR -p gpus 4 ...
#SBATCH --job-name=ctlib
#SBATCH --time=4:00:00
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -eu
notebook=$1 out=$2
shift 2
mkdir -p "$out"
export CTLIB_OFFLINE=1
literal() { sed 's/[{}]/&&/g' <<<"$1"; }  # papermill takes its two paths for templates

# Requeueing sends SIGTERM to every process of the job, and ctlib saves on it.
# papermill must ignore that signal, or it would kill the kernel first.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
# Slurm takes a job that exits within its GraceTime for failed, so a pre-empted one requeues itself.
preempted() { scontrol show job "$SLURM_JOB_ID" | tr -d '\n' | grep -q 'JobState=RUNNING.*PreemptTime=[0-9]'; }
trap 'if preempted; then scontrol requeue "$SLURM_JOB_ID"; fi' TERM
(
  trap '' TERM USR1
  exec papermill "$(literal "$notebook")" "$(literal "$out")/executed.ipynb" --log-output \
    -r output_dir "$out" "$@"
) &
papermill=$!

# A signal ends `wait` early. The last one gives papermill's status, so a stopped run fails the job.
while kill -0 "$papermill" 2>/dev/null; do wait "$papermill" || true; done
wait "$papermill"
