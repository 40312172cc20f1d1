# H → ZZ → 2e2μ in CMS Open Data, from the files to a fitted result. With those files in this folder:
#   hepnn train workflows/four_leptons.yaml && hepnn fit runs/four_leptons
luminosity: 11.6
samples:
  higgs: {files: higgs.root, weight: Weight}
  zz: {files: zz.root, weight: Weight}
  data: {files: data_*_DoubleMuParked.root, use: data}  # the other stream repeats these events
signal: higgs
inputs: [Z1_mass, Z2_mass, Higgs_pt, theta_star, theta1, theta2, Phi, Phi1]
spectators: [Higgs_mass]
variations:  # of a plausible size; the files have no varied weights
  lumi: {normalisation: 1.026}
  lepton_efficiency: {normalisation: 1.05}
  zz_cross_section: {normalisation: 1.1, samples: [zz]}
  scaleUp: {replace: {Higgs_mass: 1.003 * Higgs_mass}}
  scaleDown: {replace: {Higgs_mass: 0.997 * Higgs_mass}}
templates:
  regions:
    peak: 121 < Higgs_mass < 129
    sidebands: {select: not 121 < Higgs_mass < 129, variable: Higgs_mass, bins: [70, 100, 180, 220, 300, 800]}
report:
  style: CMS
  label: Open Data
  energy: 8
  blind: 118 < Higgs_mass < 130
  plots:
    Higgs_mass: {bins: 21, range: [70, 280]}
  labels:
    higgs: H(125)
    zz: ZZ, Zγ*
    score: Network score
    Higgs_mass: '$m_{4\ell}$ [GeV]'
    Higgs_pt: '$p_\mathrm{T}^{4\ell}$ [GeV]'
    Z1_mass: '$m_{Z_1}$ [GeV]'
    Z2_mass: '$m_{Z_2}$ [GeV]'
    theta_star: '$\theta^*$'
    theta1: '$\theta_1$'
    theta2: '$\theta_2$'
    Phi: '$\Phi$'
    Phi1: '$\Phi_1$'
