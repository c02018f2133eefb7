#!/usr/bin/env bash
# Nightly retraining on a rolling window, behind the quality gate.
#
#   DATA=events/ VALIDATE=holdout/ MODEL=model.json TIME_COLUMN=time retrain.sh --target revenue
#
# Arguments go on to ridge-stream. Optional: WINDOW_DAYS (365), HALF_LIFE (none), MAX_REGRESSION (0.05),
# STATE (MODEL.state) and RIDGE_STREAM (the command). It exits as ridge-stream does, except with 0 when
# last night's run is still going.
set -euo pipefail

: "${DATA:?name the training files}" "${VALIDATE:?name the validation files}"
: "${MODEL:?name the model file}" "${TIME_COLUMN:?name the time column}"

# The window moves by whole days, so that it cuts as few files as it can. GNU and BSD date differ.
start=$(($(date +%s) - ${WINDOW_DAYS:-365} * 86400))
since=$(date -u -d "@$start" +%F 2>/dev/null || date -u -r "$start" +%F)

status=0
"${RIDGE_STREAM:-ridge-stream}" --input "$DATA" --output "$MODEL" --state "${STATE:-$MODEL.state}" \
    --time-column "$TIME_COLUMN" --since "$since" ${HALF_LIFE:+--half-life "$HALF_LIFE"} \
    --validate "$VALIDATE" --max-regression "${MAX_REGRESSION:-0.05}" "$@" || status=$?

case $status in
0) echo "published $MODEL" ;;
3) echo "not converged: $MODEL is unchanged, and the next run goes on from this one" >&2 ;;
4) echo "refused: $MODEL is unchanged; look at the newest data, and at $MODEL.rejected" >&2 ;;
5) echo "an earlier run is still going; nothing was done" >&2 && status=0 ;;
*) echo "failed with exit code $status: $MODEL is unchanged" >&2 ;;
esac
exit "$status"
