"""Computes benchlab/optics/pillar_table.csv by rigorous coupled-wave analysis.

It needs fmmax and JAX, which benchlab does not, so give it an environment of its own:

    pip install fmmax==1.7.1
    python benchmarks/experiments/pillar_table.py benchlab/optics/pillar_table.csv

Light comes from a fused-silica substrate at normal incidence, through round amorphous-silicon pillars on a
square lattice, into air. The indices are typical values without dispersion: put in your foundry's.
"""

import sys

import fmmax
import jax
import jax.numpy as jnp
import numpy as np

LATTICE_NM, HEIGHT_NM = 350.0, 500.0
SILICON_INDEX, SILICA_INDEX = 3.7 + 0.001j, 1.4525
WAVELENGTHS_NM = np.arange(830.0, 871.0, 10.0)
DIAMETERS_NM = np.arange(50.0, 301.0, 2.0)
FOURIER_TERMS, CELL_SAMPLES = 60, 128

jax.config.update("jax_enable_x64", True)
LATTICE = fmmax.LatticeVectors(u=fmmax.X, v=fmmax.Y)  # lengths are in units of the lattice
EXPANSION = fmmax.generate_expansion(LATTICE, FOURIER_TERMS, fmmax.Truncation.CIRCULAR)


@jax.jit
def transmission(diameter_nm, wavelength_nm):
    """The complex amplitude of the zeroth order. Its square is the share of the power.

    It takes one wavelength, since JAX's batched solvers can deadlock on a machine with few cores.
    """
    axis = jnp.arange(CELL_SAMPLES) - (CELL_SAMPLES - 1) / 2
    radius = diameter_nm / LATTICE_NM * CELL_SAMPLES / 2
    filled = jnp.clip(radius - jnp.hypot(axis, axis[:, None]) + 0.5, 0, 1)
    permittivities = (
        jnp.full((1, 1), SILICA_INDEX**2 + 0j),
        1 + filled * (SILICON_INDEX**2 - 1),
        jnp.full((1, 1), 1 + 0j),
    )
    wavelength = jnp.asarray(wavelength_nm / LATTICE_NM)
    layers = [
        fmmax.eigensolve_isotropic_media(wavelength, jnp.zeros(2), LATTICE, permittivity, EXPANSION)
        for permittivity in permittivities
    ]
    matrix = fmmax.stack_s_matrix(layers, [jnp.asarray(height / LATTICE_NM) for height in (0, HEIGHT_NM, 0)])
    # fmmax's amplitudes are those of the magnetic field, whose power goes as 1 / index.
    return matrix.s11[0, 0] * np.sqrt(SILICA_INDEX)


def main(path):
    fresnel = 2 * np.sqrt(SILICA_INDEX) / (SILICA_INDEX + 1) * np.exp(2j * np.pi * HEIGHT_NM / 850)
    np.testing.assert_allclose(
        transmission(-10.0, 850.0), fresnel, atol=1e-4, err_msg="a cell without a pillar"
    )
    field = np.array(
        [[complex(transmission(d, wavelength)) for d in DIAMETERS_NM] for wavelength in WAVELENGTHS_NM]
    )
    phase_rad = np.unwrap(np.angle(field), axis=1)
    phase_rad += (np.unwrap(phase_rad[:, 0]) - phase_rad[:, 0])[:, None]
    columns = (*np.meshgrid(WAVELENGTHS_NM, DIAMETERS_NM, indexing="ij"), phase_rad, np.abs(field) ** 2)
    table = np.stack([column.ravel() for column in columns], axis=1)
    header = "wavelength_nm,diameter_nm,phase_rad,power"
    np.savetxt(path, table, fmt=("%d", "%d", "%.4f", "%.4f"), delimiter=",", header=header, comments="")


if __name__ == "__main__":
    main(sys.argv[1])
