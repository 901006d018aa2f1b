"""Convert SmolLM2-135M-Instruct to LiteRT-LM, at int8 and int4.

    python benchmarks/convert_smollm.py build/smollm
    actionbench demo --model int8=build/smollm/int8/model.litertlm \
                     --model int4=build/smollm/int4/model.litertlm

The converter gets its own virtual environment in the output directory. It needs Linux, several GiB
of disk and 4 GiB of memory. Completed steps are skipped.
"""

import argparse
import subprocess
import venv
from pathlib import Path

MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPES = {"int8": "dynamic_wi8_afp32", "int4": "dynamic_wi4b32_afp32"}

# The exporter imports TensorFlow without declaring it, and fails with later transformers.
CONVERTER_REQUIREMENTS = (
    "torch==2.13.0",
    "litert-torch==0.10.0",
    "transformers==5.18.0",
    "tensorflow-cpu==2.22.1",
)

# The model's template expects a string, but the runtime passes a list of parts.
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}{{ '\\n' }}"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}{{ part.text }}{% endfor %}{% endif %}"
    "<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)


def install_converter(directory: Path) -> Path:
    program = directory / "bin" / "litert-torch"
    if not program.exists():
        venv.create(directory, with_pip=True)
        subprocess.run([directory / "bin" / "pip", "install", *CONVERTER_REQUIREMENTS], check=True)
    return program


def convert_model(directory: Path, name: str) -> Path:
    model_path = directory / name / "model.litertlm"
    if not model_path.exists():
        program = install_converter(directory / "converter")
        template = directory / "chatml.jinja"
        template.write_text(CHAT_TEMPLATE, encoding="utf-8")
        options = [
            f"--quantization_recipe={RECIPES[name]}",
            "--prefill_lengths=[32,128]",
            "--cache_length=1024",
            f"--jinja_chat_template_override={template}",
        ]
        subprocess.run([program, "export_hf", MODEL_ID, model_path.parent, *options], check=True)
    return model_path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory.resolve()
    for revision in RECIPES:
        print(convert_model(output_directory, revision))
