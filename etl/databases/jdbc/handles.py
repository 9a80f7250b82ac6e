"""Compose Java code out of method handles, which the JVM compiles like any other code.

A call from Python into Java costs microseconds, far too much for each value. Building the loop
this way needs neither a Java compiler nor a jar of ours.

An expression is a handle that takes the values in scope, and returns its own value.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from etl.databases.jdbc.jvm import array, java

Expression = Any

_PRIMITIVES = {
    "int": "Integer",
    "boolean": "Boolean",
    "double": "Double",
    "float": "Float",
    "long": "Long",
}


def _handles() -> Any:
    return java("java.lang.invoke.MethodHandles")


def _class(name: str) -> Any:
    if name in _PRIMITIVES:
        return java(f"java.lang.{_PRIMITIVES[name]}").TYPE
    return java(name).class_


def _classes(names: Sequence[str]) -> Any:
    return array("java.lang.Class", map(_class, names))


def _returning(handle: Any, type_: Any) -> Any:
    return handle.asType(handle.type().changeReturnType(type_))


def _without_value(expression: Expression) -> Expression:
    return _returning(expression, java("java.lang.Void").TYPE)


@functools.cache
def _variables(names: Sequence[str]) -> list[Expression]:
    found = []
    for place, name in enumerate(names):
        signature = java("java.lang.invoke.MethodType").methodType(_class(name), _classes(names))
        identity = _handles().identity(_class(name))
        found.append(_handles().permuteArguments(identity, signature, place))
    return found


def run(expression: Expression, *values: Any) -> Any:
    """Evaluate an expression, given a value for each variable in its scope."""
    return expression.invokeWithArguments(array("java.lang.Object", values))


@dataclass(frozen=True)
class Scope:
    """Builds expressions over variables of these Java types."""

    types: tuple[str, ...]

    def _widen(self, handle: Any) -> Any:
        place = handle.type().parameterCount()
        return _handles().dropArguments(handle, place, _classes(self.types))

    def variables(self) -> list[Expression]:
        """Return an expression for each variable."""
        return _variables(self.types)

    def constant(self, value: Any) -> Expression:
        """Return the expression for a bool, an int, None or a Java object."""
        name = {bool: "boolean", int: "int"}.get(type(value))
        boxed = java(f"java.lang.{_PRIMITIVES[name]}")(value) if name else value
        return self._widen(_handles().constant(_class(name or "java.lang.Object"), boxed))

    def call(self, signature: str, *arguments: Expression) -> Expression:
        """Call a method such as "java.lang.Math.abs(int)", or the constructor, named "new".

        The object that a method belongs to is its first argument.
        """
        path, _, parameters = signature.removesuffix(")").partition("(")
        owner, _, name = path.rpartition(".")
        types = _classes(parameters.split(", ") if parameters else [])
        lookup = _handles().publicLookup()
        if name == "new":
            method = lookup.unreflectConstructor(_class(owner).getConstructor(types))
        else:
            method = lookup.unreflect(_class(owner).getMethod(name, types))
        return self._apply(self._widen(method), arguments)

    def _apply(self, target: Any, arguments: Sequence[Expression]) -> Expression:
        for place, argument in reversed(list(enumerate(arguments))):
            cast = _returning(argument, target.type().parameterType(place))
            target = _handles().foldArguments(target, place, cast)
        return target

    def let(self, value: Expression, body: Callable[["Scope"], Expression]) -> Expression:
        """Evaluate `value` once, as the first variable of the scope that `body` is given."""
        inner = Scope((str(value.type().returnType().getTypeName()), *self.types))
        return self._apply(body(inner), [value])

    def after(self, effect: Expression, value: Expression) -> Expression:
        """Evaluate both in order, and return the value of the second."""
        return _handles().foldArguments(value, _without_value(effect))

    def sequence(self, *steps: Expression) -> Expression:
        """Evaluate the steps in order, for their effects."""
        if len(steps) == 1:
            return _without_value(steps[0])
        # Halving keeps the nesting shallow for a table with thousands of columns.
        half = len(steps) // 2
        return self.after(self.sequence(*steps[:half]), self.sequence(*steps[half:]))

    def choose(self, test: Expression, then: Expression, otherwise: Expression) -> Expression:
        """Return `test ? then : otherwise`, as the type of `otherwise`. 1 is true, 0 false."""
        signature = test.type().changeReturnType(_class("boolean"))
        test = _handles().explicitCastArguments(test, signature)
        return _handles().guardWithTest(test, then.asType(otherwise.type()), otherwise)

    def try_catch(self, first: Expression, second: Expression) -> Expression:
        """Return the value of `first`, or if that throws, of `second`."""
        failure = _class("java.lang.Throwable")
        handler = _handles().dropArguments(second.asType(first.type()), 0, failure)
        return _handles().catchException(first, failure, handler)

    def until_refused(self, flag: Expression, first: Expression, second: Expression) -> Expression:
        """As `try_catch`, but a failure sets an `AtomicBoolean`, after which `first` is left out.

        Each refusal by a driver costs an exception.
        """
        owner = "java.util.concurrent.atomic.AtomicBoolean"
        give_up = self.call(f"{owner}.set(boolean)", flag, self.constant(True))
        either = self.try_catch(first, self.after(give_up, second))
        return self.choose(self.call(f"{owner}.get()", flag), second, either)

    def repeat(self, test: Expression, body: Expression) -> Expression:
        """Return `while (test) body`."""
        return _handles().whileLoop(None, _compiled_whole(test), _compiled_whole(body))


def _compiled_whole(handle: Any) -> Any:
    # The JVM compiles a handle into one piece only if it is often called through an invoker.
    return _handles().exactInvoker(handle.type()).bindTo(handle)
