"""Loops that run a state-space recurrence. The axes all have one size, so only data flow tells."""

from cases_conv import graph, weight
from legality import Case

INPUTS = ", ".join(f"float[4,4,4] {name}" for name in ("first", "u", "delta", "B", "C"))
CONSTANTS = f"{weight('A', 4, 4, low=-2.0)}, int64[1] one = {{1}}, int64[1] two = {{2}}"
OUTPUTS = "float[4,4,4] last, float[?,4,4] y"
STEPS = {
    "d": "Unsqueeze(dt, two)",
    "column": "Unsqueeze(ut, two)",
    "b": "Unsqueeze(bt, one)",
    "c": "Unsqueeze(ct, one)",
    "rate": "Mul(d, A)",
    "gate": "Exp(rate)",
    "kept": "Mul(gate, h)",
    "db": "Mul(d, b)",
    "added": "Mul(db, column)",
    "next": "Add(kept, added)",
    "weighted": "Mul(next, c)",
    "yt": "ReduceSum <keepdims = 0> (weighted, two)",
}


def steps(changes):
    return " ".join(f"{name} = {node}" for name, node in (STEPS | changes).items())


def scan(options="", **changes):
    body = f"""last, y = Scan(first, u, delta, B, C) <num_scan_inputs = 4 {options}, body = step
        (float[4,4,4] h, float[4,4] ut, float[4,4] dt, float[4,4] bt, float[4,4] ct)
        => (float[4,4,4] next, float[4,4] yt) {{ {steps(changes)} }}>"""
    return graph(INPUTS, CONSTANTS, body, OUTPUTS)


def loop(trips=4, position="i"):
    body = f"""last, y = Loop(trips, "", first) <body = step (int64 i, bool go, float[4,4,4] h)
        => (bool again, float[4,4,4] next, float[4,4] yt) {{
            again = Identity(go)
            ut = Gather <axis = 1> (u, i) dt = Gather <axis = 1> (delta, i)
            bt = Gather <axis = 1> (B, i) ct = Gather <axis = 1> (C, {position})
            {steps({})}
        }}>"""
    return graph(
        INPUTS, f"{CONSTANTS}, int64 trips = {{{trips}}}, int64 zero = {{0}}", body, OUTPUTS
    )


def fuses(name, text):
    return Case(name, text, fused=(("selective_scan", "last"),))


def stays(name, text, reason=None):
    refused = ((reason, "last"),) if reason else ()
    return Case(name, text, refused=refused, never=("selective_scan", "ssd_chunk_scan"))


CASES = [
    fuses("L10_scan", scan()),
    fuses("L10_scan_regrouped", scan(db="Mul(column, d)", added="Mul(b, db)")),
    fuses("L10_scan_batch_first", scan(", scan_input_axes = [1, 1, 1, 1], scan_output_axes = [1]")),
    fuses("L10_loop", loop()),
    stays("L10_scan_reads_out_the_old_state", scan(weighted="Mul(h, c)")),
    stays("L10_scan_subtracts", scan(next="Sub(kept, added)")),
    stays("L10_scan_update_lacks_delta", scan(db="Mul(column, b)"), "operand"),
    stays("L10_scan_backwards", scan(", scan_input_directions = [0, 0, 1, 0]"), "operand"),
    stays("L10_loop_reads_a_fixed_position", loop(position="zero"), "operand"),
    stays("L8_scan_projection_on_the_wrong_axis", scan(c="Unsqueeze(ct, two)"), "operand"),
    stays("L8_scan_projection_lacks_its_view", scan(b="Identity(bt)"), "operand"),
    stays("L8_scan_with_time_last", scan(", scan_input_axes = [2, 2, 2, 2]"), "layout"),
    stays("L8_scan_with_mixed_layouts", scan(", scan_input_axes = [1, 0, 1, 1]"), "layout"),
    stays("L11_loop_stops_early", loop(trips=3), "unproven_dim"),
    stays("L12_scan_sums_the_channels", scan(yt="ReduceSum <keepdims = 0> (weighted, one)")),
]
