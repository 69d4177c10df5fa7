# Primordial gas over the ranges of the CODES paper's Table 1.
network: primordial.network
variables: {user_crate: 3e-17}
trajectories: 65536
times: {first: 0.08, last: 1e4, count: 100, unit: yr}
floor: 1e-25
rtol: 1e-5

density: [1e-2, 3162]
temperature: [20, 316228]
abundances: {others: [1e-6, 1]}
element_ratios: {He: 0.107143}  # 3:7 by mass

# In erg per cm^3 and second. The network's variables are known here, and k(i) is its i-th rate.
thermal:
  variables:
    ne: n(idx_E)
    eV: 1.602177d-12
    T3: min(max(T, 10.), 1d4) / 1d3
    # H2 cooling at low density (Galli and Palla 1998, eq. A.7), and at high density (Hollenbach and
    # McKee 1979, ApJS 41, 555, eqs. 6.37 and 6.38). Both are held at their ends, 10 and 10,000 K.
    L3: log10(T3) + 3
    thin: n(idx_H) * 10**(-103.0 + 97.59*L3 - 48.05*L3**2 + 10.80*L3**3 - 0.9032*L3**4)
    dense: >-
      9.5d-22 * T3**3.76 / (1 + 0.12*T3**2.1) * exp(-(0.13/T3)**3) + 3d-24 * exp(-0.51/T3)
      + 6.7d-19 * exp(-5.86/T3) + 1.6d-18 * exp(-11.7/T3)
  # Atoms have three degrees of freedom, and H2 five.
  gamma: 1 + 2 / (3 + 2 * n(idx_H2) / sum(n(1:nmols)))
  heating:
    # 20 eV for each ionisation (Goldsmith and Langer 1978, ApJ 222, 881)
    cosmic_rays: 20 * eV * (k(20)*n(idx_H) + k(21)*n(idx_He) + k(22)*n(idx_H2))
  cooling:
    # Katz, Weinberg and Hernquist 1996, Table 1
    excitation: >-
      ne * ionising / sqrt(T)
      * (7.50d-19 * exp(-118348/T) * n(idx_H) + 5.54d-17 * T**(-0.397) * exp(-473638/T) * n(idx_Hej))
    ionisation: ne * eV * (13.6*k(1)*n(idx_H) + 24.6*k(2)*n(idx_He) + 54.4*k(3)*n(idx_Hej))
    recombination: >-
      ne * (T * capture * (8.70d-27*n(idx_Hj) + 3.48d-26*n(idx_Hejj))
      + (1.55d-26 * T**0.3647 + 1.24d-13 * dielectronic) * n(idx_Hej))
    free_free: >-
      1.42d-27 * (1.1 + 0.34*exp(-(5.5 - L)**2/3)) * sqrt(T) * ne * (n(idx_Hj) + n(idx_Hej) + 4*n(idx_Hejj))
    h2_lines: n(idx_H2) * thin * dense / (thin + dense)
    h2_dissociation: 4.48 * eV * n(idx_H2) * (k(18)*ne + k(19)*n(idx_H))
