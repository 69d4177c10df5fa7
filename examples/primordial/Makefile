# From a network to a Fortran program that calls its solver.
CODES ?= codes
FFLAGS ?= -O2

run: cooling
	@./cooling

export/libcodes_model.a: data.yaml primordial.network
	$(CODES) export $< --to c --out export
	$(MAKE) -C export

cooling: cooling.f90 export/libcodes_model.a
	gfortran $(FFLAGS) export/codes_surrogate.f90 $^ -o $@
