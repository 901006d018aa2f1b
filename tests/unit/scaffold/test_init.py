"""Test `actionbench init` and its selector suggestions."""

import json
import zipfile
from importlib.resources import files
from pathlib import Path

import pytest

from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.config.farm import FarmConfig
from actionbench.config.loading import load_commands, load_profile, load_yaml
from actionbench.config.policy import ReleasePolicy
from actionbench.config.steps import ElementSelector
from actionbench.scaffold.selectors import suggest_selectors
from actionbench.virtual.apk import ApkManifest, build_apk

SCHEMA = {
    "type": "object",
    "properties": {
        "type": {"type": "string", "enum": ["1.10", "no"]},
        "amount": {"type": "number", "minimum": 0.5},
        "tags": {"type": "array", "items": {"type": ["string", "null"]}, "maxItems": 3},
    },
    "required": ["type", "amount"],
}
GEMINI_SCHEMA = {
    "type": "OBJECT",
    "properties": {
        "type": {"type": "STRING", "enum": ["1.10", "no"]},
        "amount": {"type": "NUMBER", "minimum": 0.5},
        "tags": {"type": "ARRAY", "items": {"type": "STRING", "nullable": True}, "maxItems": "3"},
    },
    "required": ["type", "amount"],
    "propertyOrdering": ["type", "amount", "tags"],
}
TOOL = {"name": "get_quote", "description": "Reads: a quote # 🙂\ntier: read"}
TOOL_FORMATS = {
    "openai-chat": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
    "openai-responses": {
        "tools": [{"type": "web_search"}, {"type": "function", **TOOL, "parameters": SCHEMA}]
    },
    "anthropic": [{**TOOL, "input_schema": SCHEMA}, {"type": "bash_20250124", "name": "bash"}],
    "gemini": {"tools": [{"functionDeclarations": [{**TOOL, "parameters": GEMINI_SCHEMA}]}]},
    "gemini-python": {"function_declarations": [{**TOOL, "parameters_json_schema": SCHEMA}]},
}


@pytest.mark.parametrize("tool_format", TOOL_FORMATS)
def test_init_tool_formats_yield_same_function(config_cli, file_writer, tool_format):
    tools = file_writer("tools.json", json.dumps(TOOL_FORMATS[tool_format], indent="\t"))
    assert config_cli("init", "new", "--package", "com.example.a", "--tools", tools).exit_code == 0
    profile = load_profile("new/profile.yaml")
    [function] = profile.functions
    assert (function.name, function.description) == (TOOL["name"], TOOL["description"])
    assert function.parameters == SCHEMA
    assert function.tier == "financial"
    [call] = load_commands(profile.commands, profile)[0].calls
    assert call.arguments == function.examples[0].arguments == {"type": "1.10", "amount": 0.5}


def test_init_output_loads_and_lint_lists_todos(config_cli):
    manifest = ApkManifest("com.example.a", label="no\nname: x", schemes=["a"], providers=["a.b"])
    assert config_cli("init", "new", "--apk", build_apk(Path("a.apk"), manifest)).exit_code == 0
    profile = load_profile("new/profile.yaml")
    assert (profile.name, profile.app.activity) == ("no\nname: x", ".MainActivity")
    assert load_yaml(profile.policy, ReleasePolicy) == ReleasePolicy()
    assert not load_yaml("new/farm.yaml", FarmConfig).test_devices
    result = config_cli("lint", "new/profile.yaml", "--farm", "new/farm.yaml")
    assert result.exit_code == 1
    assert "input: {id: TODO}" in result.stdout
    assert "serials: [TODO]" in result.stdout


def test_init_reads_apk_built_by_android_tools(config_cli):
    apk = files("uiautomator2") / "assets" / "app-uiautomator.apk"
    assert config_cli("init", "new", "--apk", apk).exit_code == 0
    app = load_profile("new/profile.yaml").app
    assert (app.package, app.activity) == ("com.github.uiautomator", f"{app.package}.MainActivity")


def test_init_omits_example_violating_schema(config_cli, file_writer):
    schema = {"properties": {"id": {"type": "string", "pattern": "^n\\d$"}}, "required": ["id"]}
    tools = file_writer("tools.json", json.dumps([{**TOOL, "parameters": schema}]))
    config_cli("init", "new", "--package", "com.example.a", "--tools", tools)
    assert load_profile("new/profile.yaml").functions[0].examples == []


def test_init_with_existing_files_exits_2_without_writing(config_cli, tmp_path):
    original = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = config_cli("init", "--package", "com.example.a")
    assert result.exit_code == 2
    assert "already has profile.yaml" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([], "contains no tool"),
        ([TOOL, TOOL], "get_quote is defined 2 times"),
        ([{"parameters": SCHEMA}], "[0].name: is missing"),
        ([{**TOOL, "parameters": {"type": "thing"}}], "parameters.type: not valid JSON Schema"),
        ([{**TOOL, "parameters": "none"}], "should be a JSON Schema"),
    ],
)
def test_init_invalid_tools_exits_2_without_writing(config_cli, file_writer, tools, message):
    file_writer("tools.json", json.dumps(tools))
    result = config_cli("init", "new", "--package", "com.example.a", "--tools", "tools.json")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("new").exists()


def test_init_invalid_app_exits_2(config_cli):
    with zipfile.ZipFile("text.apk", "w") as archive:
        archive.writestr("AndroidManifest.xml", "<manifest/>")
    for arguments, message in [
        (["--apk", "text.apk"], "its manifest cannot be read"),
        (["--apk", "profile.yaml"], "is not an APK"),
        (["--apk", "none.apk"], "none.apk: cannot be read"),
        (["--package", "a.b; reboot"], "is not a package name"),
        (["--package", "a.b", "--selectors"], "requires --serial"),
    ]:
        result = config_cli("init", "new", *arguments)
        assert result.exit_code == 2
        assert message in result.stderr


def test_selectors_suggested_for_compose_screen_without_ids():
    screen = UiHierarchy.from_xml("""<hierarchy><node package="a.b" bounds="[0,0][100,200]">
        <node class="android.view.View" clickable="true" bounds="[0,0][20,20]" content-desc="Menu"/>
        <node class="android.widget.EditText" text="typed" bounds="[0,180][80,200]"/>
        <node class="android.view.View" clickable="true" bounds="[80,180][100,200]">
          <node class="android.view.View" content-desc="Los" bounds="[85,185][95,195]"/>
        </node>
      </node>
      <node package="keyboard" clickable="true" text="Send" bounds="[0,200][100,300]"/>
    </hierarchy>""")
    assert suggest_selectors(screen, "a.b").roles == {
        "input": ElementSelector(class_name="android.widget.EditText"),
        "send": ElementSelector(desc="Los"),
    }


def test_selectors_skip_login_username_field():
    screen = UiHierarchy.from_xml("""<hierarchy><node package="a.b" bounds="[0,0][100,200]">
        <node class="android.widget.EditText" resource-id="user" bounds="[0,0][80,20]"/>
        <node class="android.widget.EditText" password="true" bounds="[0,20][80,40]"/>
        <node class="android.widget.Button" clickable="true" text="Submit" bounds="[0,40][80,60]"/>
    </node></hierarchy>""")
    suggestions = suggest_selectors(screen, "a.b")
    assert (suggestions.is_login, suggestions.roles) == (True, {})
    assert ElementSelector(id="user") in suggestions.elements
