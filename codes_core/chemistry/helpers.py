"""The variables and functions that KROME's network files take for granted, as expressions."""

from __future__ import annotations

VARIABLES = {
    "te": "8.617343d-5*tgas",
    "lnte": "log(te)",
    "invte": "1d0/te",
    "invt": "1d0/tgas",
    "invtgas": "invt",
    "t32": "tgas/3d2",
    "invt32": "3d2/tgas",
    "sqrtgas": "sqrt(tgas)",
    "pi": "3.141592653589793d0",
    "boltzmann_erg": "1.380649d-16",
}
SPELLINGS = {f"d{name}": name for name in ("exp", "log", "log10", "sqrt", "abs", "tanh")}

# Martin, Schwarz and Mandy 1996, ApJ 461, 265: by collision, and by tunnelling.
_DISSOCIATION = (
    "-178.4239 -68.42243 43.20243 -4.633167 69.70086 40870.38 -23705.70 128.8953 -53.91334 "
    "5.315517 -19.73427 16780.95 -25786.11 14.82123 -4.890915 0.4749030 -133.8283 -1.164408 "
    "0.8227443 0.5864073 -2.056313",
    "-142.7664 42.70741 -2.027365 -0.2582097 21.36094 27535.31 -21467.79 60.34928 -27.43096 "
    "2.676150 -11.28215 14254.55 -23125.20 9.305564 -2.464009 0.1985955 743.0600 -1.174242 "
    "0.7502286 0.2358848 2.937507",
)
_CHANNEL = {
    "h1": "{0} + {1}*l + {2}*l**2 + {3}*l**3 + {4}*log10(1 + {5}/t)",
    "h2": "{6}/t",
    "l1": "{7} + {8}*l + {9}*l**2 + {10}*log10(1 + {11}/t)",
    "l2": "{12}/t",
    "n1": "{13} + {14}*l + {15}*l**2 + {16}/t",
    "p": "{18} + {19}*exp(-t/1850) + {20}*exp(-t/440)",
    "y": "h1 - (h1 - l1)/(1 + ten(p*(nh - n1))) + h2 - (h2 - l2)/(1 + ten(p*(nh - n1 - {17})))",
    "rate": "rate + ten(y)",
}

# Each has its arguments, then named steps. The last step is the result.
FUNCTIONS: dict[str, tuple[list[str], list[tuple[str, str]]]] = {
    "log10": (["x"], [("y", "0.4342944819032518d0*log(x)")]),
    "ten": (["x"], [("y", "exp(2.302585092994046d0*x)")]),
    "dble": (["x"], [("y", "1d0*x")]),
    # The self-shielding of H2: Draine and Bertoldi 1996, ApJ 468, 269.
    "fselfh2": (
        ["column", "b"],
        [
            ("x", "column/5d14"),
            ("s", "sqrt(1 + x)"),
            ("f", "0.965/(1 + x/(b/1d5))**2 + 0.035*exp(max(-8.5d-4*s, -250.))/s"),
        ],
    ),
    "fhnoj": (["av"], [("f", "exp(merge(-2.55*av + 0.0165*av**2, -2.8*av, av <= 15))")]),
    "dissh2_martin96": (
        ["n", "t"],
        [
            *{"l": "log10(t)", "nh": "log10(get_hnuclei(n))", "rate": "0."}.items(),
            *(
                (name, text.format(*channel.split()))
                for channel in _DISSOCIATION
                for name, text in _CHANNEL.items()
            ),
        ],
    ),
}
