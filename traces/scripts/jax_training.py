"""An MLP trained with JAX on batches of three sizes. The pool grows unless the environment says otherwise."""

import json
import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402

WIDTHS = [1024, 4096, 4096, 1024]


def loss(weights: list[jax.Array], batch: jax.Array) -> jax.Array:
    hidden = batch
    for weight in weights:
        hidden = jax.nn.gelu(hidden @ weight)
    return jnp.mean((hidden - batch) ** 2)


def train_step(weights: list[jax.Array], batch: jax.Array) -> list[jax.Array]:
    gradients = jax.grad(loss)(weights, batch)
    return [weight - 1e-3 * gradients[i] for i, weight in enumerate(weights)]


compiled_step = jax.jit(train_step)
key = jax.random.key(0)
weights = [0.02 * jax.random.normal(key, (WIDTHS[i], WIDTHS[i + 1])) for i in range(len(WIDTHS) - 1)]
for step in range(90):
    batch = jax.random.normal(jax.random.fold_in(key, step), (1024 << step % 3, WIDTHS[0]))
    weights = jax.block_until_ready(compiled_step(weights, batch))

stats = jax.devices()[0].memory_stats()
print(json.dumps({"peak_allocated_bytes": stats["peak_bytes_in_use"], "peak_reserved_bytes": stats["peak_pool_bytes"]}))
