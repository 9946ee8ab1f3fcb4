"""Tests for comparing two runs and formatting the comparison report."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.sample_runs import create_chat_run, create_invoice_run
from workbench.evals.compare import compare_runs, format_report
from workbench.runs.fork import fork_run


def create_run_with_calls(*call_specs):
    """Return a saved run with one step per item of `call_specs`, each of the form "TOOL PATH [RESULT]"."""
    builder = RunBuilder()
    builder.add_user_message("Go")
    for index, (tool_name, path, *result) in enumerate(map(str.split, call_specs)):
        builder.add_response(build_tool_use(f"c{index}", tool_name, path=path))
        builder.finish_call(f"c{index}", *result)
    builder.end_turn()
    return builder.save_run()


def test_runs_differing_only_in_answer_have_same_outcome():
    comparison = compare_runs(create_invoice_run(), create_invoice_run(answer="Other words."))
    assert comparison.has_same_outcome and comparison.first_divergence_index is None
    assert [pair.first.id for pair in comparison.pairs] == ["read", "helper", "search", "edit", "test"]
    assert round(comparison.first.duration_seconds, 2) == 14.93


def test_alignment_classifies_call_pairs_and_finds_first_divergence():
    first_run = create_run_with_calls(
        "read_file a", "list_files .", "read_file b", "read_file c 1", "read_file z"
    )
    second_run = create_run_with_calls(
        "read_file a", "read_file x", "read_file c 2", "read_file z", "calculate 1"
    )
    comparison = compare_runs(first_run, second_run)
    expected_kinds = ["same", "only first", "other arguments", "other result", "same", "only second"]
    assert [pair.kind for pair in comparison.pairs] == expected_kinds
    assert comparison.first_divergence_index == 1 and comparison.has_same_outcome


def test_alignment_preserves_all_calls_in_order():
    call_lists = st.lists(st.sampled_from(["read_file a", "read_file b", "list_files a"]), max_size=6)

    @settings(max_examples=40)
    @given(call_lists, call_lists)
    def check_alignment(first_calls, second_calls):
        comparison = compare_runs(create_run_with_calls(*first_calls), create_run_with_calls(*second_calls))
        assert [pair.first for pair in comparison.pairs if pair.first] == comparison.first.calls
        assert [pair.second for pair in comparison.pairs if pair.second] == comparison.second.calls
        assert (comparison.first_divergence_index is None) == (first_calls == second_calls)

    check_alignment()


def test_different_file_content_changes_outcome():
    comparison = compare_runs(create_invoice_run(), create_invoice_run(after=b"pass\n"))
    assert [(change.path, change.after.size) for change in comparison.differing_files] == [("invoice.py", 5)]
    assert format_report(comparison).endswith("Different outcomes: the runs differ in 1 file.\n")


def test_file_written_by_only_one_run_is_reported():
    run = create_invoice_run()
    edit_change = run.state.get_call("edit").finished.changes[0]
    comparison = compare_runs(run, fork_run(run, run.state.get_call("helper").finished.seq))
    assert [(change.before, change.after) for change in comparison.differing_files] == [
        (edit_change.after, edit_change.before)
    ]
    assert format_report(comparison).split()[:4] == [run.id, "(original)", comparison.second.id, "(fork)"]
    assert "First divergence at call 4: only the first run made it." in format_report(comparison)
    assert f"invoice.py: changed only by {run.id}" in format_report(comparison)


def test_outcome_depends_on_effect_arguments_and_call_count():
    assert not compare_runs(create_invoice_run(), create_invoice_run(command="make")).has_same_outcome
    comparison = compare_runs(
        create_run_with_calls("send_email a"), create_run_with_calls("send_email a", "send_email a")
    )
    assert (len(comparison.first_only_calls), len(comparison.second_only_calls)) == (0, 1)


def test_report_includes_metrics_and_no_escape_characters():
    text = format_report(
        compare_runs(create_invoice_run(command="\x1b[2Jclear"), create_chat_run("\x1b]0;title"))
    )
    assert "\x1b" not in text
    assert ["Cost", "$0.12", "$0.02"] in [line.split() for line in text.splitlines()]
