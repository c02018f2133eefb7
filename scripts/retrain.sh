#!/usr/bin/env bash
# Nightly retraining on a rolling window, behind the quality gate.
#
#   DATA=events/ MODEL=model.json TIME_COLUMN=time retrain.sh --target revenue
#
# Arguments go on to ridge-stream. Optional: VALIDATE (the file of DATA whose name sorts last), LIKE (a model whose
# terms to keep), WINDOW_DAYS (365), HALF_LIFE (none), MAX_REGRESSION (0.05), STATE (MODEL.state) and RIDGE_STREAM (the
# command). It exits as ridge-stream does, except with 0 when last night's run is still going.
#
# To publish a model that was refused for a change that is real, run it once with --force.
# To go back to the model before the last publication, run: MODEL=model.json retrain.sh rollback
set -euo pipefail

: "${MODEL:?name the model file}"
if [[ ${1:-} == rollback ]]; then
    # A rename is atomic, so a reader of the model never finds half of it.
    cp -p "$MODEL.previous" "$MODEL.new"
    mv "$MODEL.new" "$MODEL"
    echo "rolled back $MODEL; correct the data before the next run"
    exit
fi
: "${DATA:?name the training files}" "${TIME_COLUMN:?name the time column}"

ridge_stream=${RIDGE_STREAM:-ridge-stream}

# The newest file with 30 rows or more is tonight's validation set, and joins the training rows tomorrow.
if [[ -z ${VALIDATE:-} ]]; then
    files=("${DATA%/}"/[!_]*)
    for ((k = ${#files[@]} - 1; k >= 0; k--)); do
        VALIDATE=${files[k]}
        preview=$("$ridge_stream" --input "$VALIDATE" ${LIKE:+--like "$LIKE"} "$@" --dry-run --json 2>&1 || true)
        [[ $preview =~ \"rows\":\ [12]?[0-9], || $preview =~ no\ (rows|usable\ feature) ]] || break
    done
fi

# The window moves by whole days, so that it cuts as few files as it can. GNU and BSD date differ.
start=$(($(date +%s) - ${WINDOW_DAYS:-365} * 86400))
since=$(date -u -d "@$start" +%F 2>/dev/null || date -u -r "$start" +%F)

status=0
"$ridge_stream" --input "$DATA" --output "$MODEL" --state "${STATE:-$MODEL.state}" \
    --time-column "$TIME_COLUMN" --since "$since" ${HALF_LIFE:+--half-life "$HALF_LIFE"} ${LIKE:+--like "$LIKE"} \
    --validate "$VALIDATE" --max-regression "${MAX_REGRESSION:-0.05}" "$@" || status=$?

case $status in
0) echo "published $MODEL" ;;
3) echo "not converged: $MODEL is unchanged, and the next run goes on from this one" >&2 ;;
4) echo "refused: $MODEL is unchanged; correct the data, or give --force if the change is real; see $MODEL.rejected" >&2 ;;
5) echo "an earlier run is still going; nothing was done" >&2 && status=0 ;;
*) echo "failed with exit code $status: $MODEL is unchanged" >&2 ;;
esac
exit "$status"
