"""The works that a methods paragraph may cite."""

WORKS = {
    "covid-ct": "Zhao, Zhang, He and Xie. COVID-CT-Dataset: a CT scan dataset about COVID-19. arXiv:2003.13865, 2020.",
    "sars-cov-2": (
        "Soares et al. SARS-CoV-2 CT-scan dataset: a large dataset of real patients CT scans for SARS-CoV-2 "
        "identification. medRxiv, 2020. doi:10.1101/2020.04.24.20078584"
    ),
    "resnet": "He, Zhang, Ren and Sun. Deep residual learning for image recognition. CVPR, 2016.",
    "densenet": "Huang, Liu, van der Maaten and Weinberger. Densely connected convolutional networks. CVPR, 2017.",
    "inception": "Szegedy et al. Rethinking the Inception architecture for computer vision. CVPR, 2016.",
    "mobilenet": "Sandler et al. MobileNetV2: inverted residuals and linear bottlenecks. CVPR, 2018.",
    "efficientnet": "Tan and Le. EfficientNetV2: smaller models and faster training. ICML, 2021.",
    "vgg": "Simonyan and Zisserman. Very deep convolutional networks for large-scale image recognition. ICLR, 2015.",
    "dinov2": "Oquab et al. DINOv2: learning robust visual features without supervision. TMLR, 2024.",
    "platt": (
        "Platt. Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods. "
        "In Advances in Large Margin Classifiers, 1999."
    ),
    "bootstrap": "Rubin. The Bayesian bootstrap. The Annals of Statistics 9, 130-134, 1981.",
    "keras": "Chollet et al. Keras. keras.io, 2015.",
    "scikit-learn": "Pedregosa et al. Scikit-learn: machine learning in Python. JMLR 12, 2825-2830, 2011.",
}


class References:
    """Numbered in the order in which they are cited."""

    def __init__(self) -> None:
        self._cited: dict[str, int] = {}

    def cite(self, work: str) -> str:
        """A work's text, or its name in `WORKS`."""
        return f" [{self._cited.setdefault(WORKS.get(work, work), len(self._cited) + 1)}]" if work else ""

    @property
    def lines(self) -> list[str]:
        return [f"[{number}] {text}" for text, number in self._cited.items()]
