"""Time mdp-verify and print Markdown tables. Needs the extras `cluster`, `gym` and `storm`."""

import argparse
import os
import subprocess
import sys
from tempfile import TemporaryDirectory

SECTIONS = {
    "values": "V* beside Storm's fastest exact configuration",
    "bounds": "certified bounds on V* beside Storm's fastest sound configuration",
    "bisimulation": "the coarsest bisimulation beside Storm's",
    "whole_path": "solve, abstract and audit, from a file, arrays and a Gymnasium table",
    "scale": "the commands on 100,000 and 1,000,000 states",
    "prism": "building PRISM programs beside Storm's exact builder",
    "audit": "an audit and a ranking of the inventory model, as whole commands",
    "compress": "the blocks and time of abstract --max-loss",
    "sampling": "instances of a claim checked per second",
    "refutation": "the time to a witness on false claims",
    "proving": "the time to a proof with no written steps, on true claims",
    "repair": "the repairs of held-out false claims, and their time",
    "check_latency": "check as a whole command, on the README's claim and on the catalogue",
    "workers": "search with one worker and with two, in wall time",
    "survey": "every Storm configuration on every workload (slow; only run when named)",
}


def main() -> None:
    section_help = "\n".join(f"  {name:14}{description}" for name, description in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"sections:\n{section_help}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    sections = parser.parse_args().sections or [name for name in SECTIONS if name != "survey"]
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"unknown section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    with TemporaryDirectory() as bytecode_directory:
        # Commands start from compiled modules, as they do after any ordinary installation.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", PYTHONPYCACHEPREFIX=bytecode_directory)
        for name in sections:
            print(f"\n## {name}: {SECTIONS[name]}\n", flush=True)
            # One process per section, so that its memory does not count towards another section's peak.
            subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=True)


if __name__ == "__main__":
    main()
