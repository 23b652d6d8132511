"""Writes si_pb2.py and si_pb2.pyi from si.proto. Needs grpcio-tools: `python -m si_events._generate`."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def generate(root: Path) -> None:
    """Write the generated files under `root`/si_events."""
    outputs = [f"--python_out={root}", f"--pyi_out={root}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}"]
    subprocess.run([*protoc, *outputs, "si_events/si.proto"], check=True, cwd=ROOT)
    # In the default pool, si.v1's names would clash with a program's own build of YuniKorn's si.proto.
    module = root / "si_events" / "si_pb2.py"
    code = module.read_text().replace("_descriptor_pool.Default()", "_descriptor_pool.DescriptorPool()")
    module.write_text(code)
    stubs = module.with_suffix(".pyi")
    stubs.write_text('# mypy: disable-error-code="type-arg"\n' + stubs.read_text())


if __name__ == "__main__":
    generate(ROOT)
