from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.cli.claim_files import SHORT_REPAIR_SEARCH

ROOT = Path(__file__).parents[2]


def test_notebook_goes_from_conjecture_to_proved_repair():
    notebook = nbformat.read(ROOT / "examples" / "repair.ipynb", as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SHORT_REPAIR_SEARCH))
    NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    _, _, conjecture, result, repair, pasted, proof = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert "<math" in conjecture.outputs[-1].data["text/html"]
    assert "Repair of the bound: proved" in result.outputs[-1].data["text/html"]
    source = repair.outputs[0].text.splitlines()[-1]
    assert "2 * eps / (1 - m.discount)" in source and source in pasted.source.splitlines()
    assert pasted.outputs[0].text.startswith("repaired  proved")
    assert proof.outputs[0].text.startswith("Proof (automatic")
