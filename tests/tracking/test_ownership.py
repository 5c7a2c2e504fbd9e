import ast
from importlib.resources import files


def test_tracking_and_pipeline_code_assigns_no_attribute_of_a_track():
    states = {"track", "motion", "texture", "verification", "identity", "probe"}
    sources = [
        path
        for package in ("isoface.tracking", "isoface.pipeline")
        for path in files(package).iterdir()
        if path.name.endswith(".py")
    ]
    targets = [
        ast.unparse(node)
        for path in sources
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    ]
    assert "self.state" in targets
    assert [target for target in targets if states & set(target.split(".")[:-1])] == []
