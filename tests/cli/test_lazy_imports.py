import subprocess
import sys

from tests.cli.claim_files import TRUE, write_claim_file
from verify.cli.lazy_imports import defer_library_imports


def test_solve_does_not_import_unused_numpy_subpackages():
    command = [sys.executable, "-X", "importtime", "-m", "verify", "solve", "domain:taxi"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy.f2py" not in imports
    assert "numpy.testing" not in imports


def test_other_packages_import_as_written_and_the_finder_is_removed(tmp_path, monkeypatch):
    finders = sys.meta_path.copy()
    (tmp_path / "example_plugin.py").write_text("import example_registration\nlazy import example_missing\n")
    (tmp_path / "example_registration.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with defer_library_imports():
        __import__("example_plugin")
    assert "example_registration" in sys.modules
    assert sys.meta_path == finders


def test_sparse_lu_loads_no_other_solver_and_the_package_stays_complete():
    code = """
import sys
from tests.cli.claim_files import TRUE, write_claim_file
from verify.cli.lazy_imports import defer_library_imports
with defer_library_imports():
    from scipy.sparse._sparsetools import csr_matvec
    assert "scipy.sparse._csr" not in sys.modules
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu
    assert splu(eye_array(2, format="csc")).nnz and "scipy.linalg" not in sys.modules
    from scipy.optimize import linprog
    assert linprog([1], bounds=(2, 3)).fun == 2
import scipy.sparse.linalg as package
assert package.splu is splu and {"bicgstab", "eigs", "LinearOperator"} <= set(package.__all__)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_claim_file_sees_no_lazy_import_in_numpy_or_scipy(cold_cli, tmp_path):
    source = """
import numpy, scipy.sparse, types
values = [*vars(numpy).values(), *vars(scipy.sparse).values()]
assert types.LazyImportType not in map(type, values)
"""
    assert cold_cli("check", write_claim_file(tmp_path, source, TRUE)).returncode == 0
