"""Tests for loading instruction files and skills into the system prompt."""

import os

import pytest

from tests.support.documentation import extract_code_blocks
from tests.support.file_trees import create_files
from tests.support.server import emit_text
from workbench.runs.events import Noted
from workbench.settings.schema import Rule
from workbench.settings.store import save_settings


@pytest.fixture
def instruction_loader(harness, server, workspace):
    """A function that creates `files`, starts a run and returns its system prompt and notices."""

    async def load_instructions(files):
        create_files(workspace, files)
        server.queue_responses(emit_text("Hi"))
        await (await harness.open_run()).send_message()
        return server.requests[-1].system, "\n".join(note.text for note in harness.get_events(Noted))

    return load_instructions


@pytest.mark.parametrize(
    ("file_name", "encoding"), [("AGENTS.md", "utf-8"), ("CLAUDE.md", "utf-8-sig"), ("Agents.MD", "utf-16")]
)
async def test_instructions_load_from_supported_file_names_and_unicode_encodings(
    instruction_loader, file_name, encoding
):
    system_prompt, notice_text = await instruction_loader(
        {file_name: "Say café.\r\nBe brief.\r\n".encode(encoding)}
    )
    assert f'<instructions file="{file_name}">\nSay café.\nBe brief.\n</instructions>' in system_prompt
    assert not notice_text


async def test_instructions_in_legacy_encoding_load_with_notice(instruction_loader):
    system_prompt, notice_text = await instruction_loader(
        {"AGENTS.md": "Prices are in €. Be brief.".encode("cp1252")}
    )
    assert "Be brief." in system_prompt and "AGENTS.md is not UTF-8" in notice_text


async def test_instructions_are_deduplicated_across_symlinks_imports_and_cycles(
    instruction_loader, workspace
):
    (workspace / "CLAUDE.local.md").symlink_to("AGENTS.md")
    system_prompt, notice_text = await instruction_loader(
        {
            "AGENTS.md": "Use tabs. See @docs/style.md. Ask @someone, not `@docs/unread.md`.",
            "CLAUDE.md": "@AGENTS.md",
            "docs/style.md": "Short lines. @../AGENTS.md @more.md",
            "docs/more.md": "No globals.",
            "docs/unread.md": "Unread.",
        }
    )
    texts = ("Use tabs", "Short lines", "No globals", "Unread.")
    assert [system_prompt.count(text) for text in texts] == [1, 1, 1, 0]
    assert not notice_text


async def test_external_secret_and_restricted_files_are_not_loaded(instruction_loader, workspace):
    save_settings(rules=[Rule("deny", "read_file", "private/")])
    (workspace / "CLAUDE.md").symlink_to("../beside.md")
    (workspace / "harmless.md").symlink_to(".env")
    os.mkfifo(workspace / "CLAUDE.local.md")
    imports = f"@../beside.md @{workspace.parent}/beside.md @.env @harmless.md @private/pay.md"
    system_prompt, notice_text = await instruction_loader(
        {"AGENTS.md": imports, "../beside.md": "GUARDED", ".env": "GUARDED", "private/pay.md": "GUARDED"}
    )
    assert "GUARDED" not in system_prompt
    reasons = ("resolves outside", "contain secrets", "A deny or ask rule covers", "not a regular file")
    assert [notice_text.count(reason) for reason in reasons] == [3, 2, 1, 1]


async def test_instruction_length_and_import_depth_are_limited(instruction_loader):
    import_chain = {f"{depth}.md": f"Step {depth}. @{depth + 1}.md" for depth in range(1, 8)}
    system_prompt, notice_text = await instruction_loader({"AGENTS.md": "@1.md", **import_chain})
    assert ("Step 4." in system_prompt, "Step 5." in system_prompt) == (True, False)
    assert "5.md was not added" in notice_text
    system_prompt, notice_text = await instruction_loader({"AGENTS.md": "word " * 100_000})
    assert len(system_prompt) < 43_000
    assert "truncated in AGENTS.md" in notice_text


async def test_documented_skill_example_is_listed_in_system_prompt(instruction_loader):
    [skill_text] = extract_code_blocks("tools.md", "markdown")
    system_prompt, notice_text = await instruction_loader({".agents/skills/invoices/SKILL.md": skill_text})
    assert (
        "- invoices (.agents/skills/invoices/SKILL.md): How to make and number an invoice." in system_prompt
    )
    assert not notice_text


async def test_skill_is_listed_in_prompt_and_read_on_demand(harness, instruction_loader, call_tool):
    skill_text = "\ufeff---\r\nname: invoices\r\ndescription: >\r\n  Makes\r\n  invoices.\r\n---\r\nSTEPS"
    system_prompt, notice_text = await instruction_loader(
        {
            ".agents/skills/invoices/SKILL.md": skill_text,
            ".claude/skills/invoices/SKILL.md": skill_text,
            ".claude/skills/bare/skill.md": "# Tidy the files\n\nSTEPS",
            ".claude/skills/broken/SKILL.md": "---\ndescription: Use when: ever\n---\n",
        }
    )
    assert system_prompt.endswith(
        "- invoices (.agents/skills/invoices/SKILL.md): Makes invoices.\n"
        "- bare (.claude/skills/bare/skill.md): Tidy the files"
    )
    assert "broken/SKILL.md was not added" in notice_text
    assert "STEPS" in (await call_tool("read_file", path=".agents/skills/invoices/SKILL.md")).text
    assert not harness.questions
