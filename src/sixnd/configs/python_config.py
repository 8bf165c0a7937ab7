"""The literal settings of a Python recipe, from its syntax tree. Nothing is imported or run."""

import ast
from typing import Any

from sixnd.configs.unknown import unknown

_MAX_ITEMS = 10_000
# The calls whose arguments are the keys that TorchTitan's TOML had under these tables.
_TABLES = {"ParallelismConfig": "parallelism", "TrainingConfig": "training"}


def settings_in(text: str) -> dict[str, Any]:
    """Each call's keyword arguments under its name, assigned values, and the model's package."""
    settings: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt | ast.Call)]
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        match node:
            case ast.ImportFrom(module=str(module)) if any(
                each.name == "build_model_config" for each in node.names
            ):
                settings["models"] = module.rpartition(".")[2]
            case ast.Call(func=function):
                name = _names(function, "Config")[-1]
                arguments = {each.arg: _value(each.value, constants) for each in node.keywords}
                settings[_TABLES.get(name, name)] = arguments
            case ast.Assign(targets=[target]):
                *holders, name = _names(target)
                value = _value(node.value, constants)
                if not holders:
                    constants[name] = value
                table = holders[-1] if holders and holders[-1] in _TABLES.values() else None
                if table or name not in _TABLES.values():
                    settings[f"{table}.{name}" if table else name] = value
    return settings


def _names(node: ast.expr, without: str = "") -> list[str]:
    return [name for name in ast.unparse(node).split(".") if name != without] or [without]


def _value(node: ast.expr, constants: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if name in constants:
            return constants[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, constants) for item in items]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
            return -number
        case ast.BinOp(op=ast.Add() | ast.Mult() as sign):
            left, right = _value(node.left, constants), _value(node.right, constants)
            if isinstance(left, int) and isinstance(right, int) and abs(left * right) < 2**63:
                return left + right if isinstance(sign, ast.Add) else left * right
            if (
                isinstance(left, list)
                and isinstance(right, list)
                and len(left + right) < _MAX_ITEMS
            ):
                return left + right
            if isinstance(left, list) and isinstance(right, int) and len(left) * right < _MAX_ITEMS:
                return left * right
    return unknown(f"is the value of `{ast.unparse(node)[:60]}`")
