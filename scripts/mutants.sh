#!/bin/sh
# Shows that the simulation's checks can fail: in a copy of the tree it takes out one safeguard at a time,
# and expects to hear of the rule that it kept.
set -eu
cd "$(dirname "$0")/.."
tree=$PWD
copy=$(realpath -m "${CARGO_TARGET_DIR:-target}/mutants")
mkdir -p "$copy/tree"
git ls-files -z | xargs -0 cp -p --parents -t "$copy/tree"
cd "$copy/tree"
# A target directory of its own, so that nobody ever runs a binary that lacks a safeguard.
export CARGO_TARGET_DIR="$copy/target" CARGO_INCREMENTAL=1 ADM_SEEDS="${ADM_SEEDS:-0..60}"

# Arguments: the safeguard, its rule, its file, and the sed command that takes it out.
without() {
    file=controllers/src/$3
    sed "$4" "$tree/$file" >"$file"
    if cmp -s "$tree/$file" "$file"; then
        echo "$3 has changed: \`$4\` no longer takes out $1" >&2
        exit 1
    fi
    cargo test --locked --release --test simulation --no-run --quiet
    caught=$(cargo test --locked --release --test simulation -- --nocapture random_chains 2>&1 |
        grep -c "^seed [0-9]*: rule $2 is broken" || true)
    cp "$tree/$file" "$file"
    echo "Without $1, rule $2 is broken on $caught of the seeds $ADM_SEEDS"
    [ "$caught" -gt 0 ]
}

without ok-to-stop 4 safety/stop.rs 's/^    if found.is_empty() {$/    found.clear();\n&/'
without "the identity check" 3 safety/identity.rs 's/^            _ if was_initialised(path) => {$/            _ if false => {/'
without "the prune limit" 5 safety/consent.rs 's/^    matters && /&false \&\& /'
without "the write gate" 9 plan/turns/write_gate.rs 's/^    record.waived.is_none()$/& \&\& false/'
without "the wait for starting datanodes" 3 plan/mod.rs 's/^\( *keep_starts_from_elections(world, &mut steps\))/\1[..0])/'
