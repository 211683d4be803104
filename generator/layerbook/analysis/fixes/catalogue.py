"""All the fixes. To add one, write its file and list it here."""

from __future__ import annotations

from layerbook.analysis.fixes import (
    align_shapes,
    balance_stages,
    channels_last,
    cuda_graphs,
    fused_attention,
    fused_optimiser,
    fusion,
    half_precision,
    inference_mode,
    kv_cache,
    loader_workers,
    overlap_communication,
    pinned_memory,
    remove_sync,
    stop_recompiling,
    tf32,
)
from layerbook.analysis.fixes.fix import Fix
from layerbook.model.errors import TraceError

# In the order in which they are applied, whatever the order of a plan. Of two precisions, the later one holds.
# A graph goes last, as it replaces all that is left to launch.
FIXES: tuple[Fix, ...] = tuple(
    module.FIX
    for module in (
        tf32,
        half_precision,
        kv_cache,
        channels_last,
        align_shapes,
        fused_attention,
        fusion,
        fused_optimiser,
        pinned_memory,
        remove_sync,
        inference_mode,
        loader_workers,
        stop_recompiling,
        overlap_communication,
        balance_stages,
        cuda_graphs,
    )
)
# These take long to propose, and go by the kernels alone. So they need not wait for the dependency graph.
BY_KERNELS_ALONE = (tf32.FIX, half_precision.FIX, fusion.FIX)


def fix_named(text: str) -> Fix:
    spelt = text.lower().replace("_", "-").replace("optimizer", "optimiser")
    for fix in FIXES:
        if fix.name == spelt:
            return fix
    raise TraceError(f"no fix is called `{text}`; there are: {', '.join(fix.name for fix in FIXES)}")
