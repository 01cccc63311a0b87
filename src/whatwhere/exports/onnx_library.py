"""A library's networks as ONNX graphs: the three that `fast` columns share, or each `paper` column's own three."""

from collections.abc import Sequence
from dataclasses import asdict

from torch import Tensor

from whatwhere.exports.onnx_file import Graph, Port
from whatwhere.recognition.fast import networks as fast
from whatwhere.recognition.fast.shared import SHIPPED
from whatwhere.recognition.library import Entry, Library
from whatwhere.recognition.names import folder_name
from whatwhere.recognition.paper import column as paper_column
from whatwhere.recognition.paper.network import ACTION, LATENT
from whatwhere.recognition.paper.views import CAMERA, SIZE
from whatwhere.training.model_folder import load_weights

CHANNELS = "RGB from 0 to 1, and a fourth channel that is 1 where the frame reaches and 0 beyond it."
FIXATIONS = (
    "What a camera sees once it is turned to the centre of an object's silhouette, and zoomed until half its side is "
    f"{fast.CROP_RADII} root-mean-square radii of that silhouette. {CHANNELS}"
)


def library_graphs(library: Library) -> dict[str, Graph]:
    """Each network by its file's relative path, without the suffix."""
    library.ensemble()  # It refuses a library that is missing, empty, mixed or damaged.
    entries = [library.entry(name) for name in library.names]
    if entries[0].recipe != paper_column.RECIPE:
        return _shared_graphs()
    return {f"{folder_name(each.name)}/{part}": graph for each in entries for part, graph in _column(each).items()}


def _shared_graphs() -> dict[str, Graph]:
    networks = fast.SharedNetworks()
    load_weights(SHIPPED, networks)

    def as_input(images: Tensor) -> Tensor:
        return fast.as_input(images[:, :3], images[:, 3:])

    side, cells = fast.CROP, ("rows", "columns")
    fixations = [Port("images", ("n", 4, side, side), FIXATIONS)]
    places = (
        f"For each cell of {fast.FINDER_STRIDE} pixels a side: the logit that an object's silhouette is centred there, "
        "that centre's x and y from the cell's centre in cells, and the natural log of the silhouette's "
        f"root-mean-square radius over {fast.FINDER_RADIUS} pixels. Other sizes are found in scaled images."
    )
    outlines = "The probability that a pixel shows the fixated object, and that it lies in its whole silhouette."
    return {
        "finder": Graph(
            networks.finder,
            lambda images: networks.finder(as_input(images)),
            [Port("images", ("n", 4, "height", "width"), f"{CHANNELS} The sides are multiples of 8.")],
            [
                Port("places", ("n", 4, *cells), places),
                Port("codes", ("n", fast.FINDER_CODE, *cells), "Unit codes of what is there, which ignore its roll."),
            ],
            {"network": "finder", "recipe": "fast"},
        ),
        "outliner": Graph(
            networks.outliner,
            lambda images: [networks.outliner(as_input(images)).sigmoid()],
            fixations,
            [Port("outlines", ("n", 2, side, side), outlines)],
            {"network": "outliner", "recipe": "fast"},
        ),
        "encoder": Graph(
            networks.encoder,
            lambda images: [networks.encoder(as_input(images))],
            fixations,
            [Port("codes", ("n", fast.VIEW_CODE), "Unit codes, whose cosine is high for one object at one pose.")],
            {"network": "encoder", "recipe": "fast"},
        ),
    }


def _column(entry: Entry) -> dict[str, Graph]:
    """The encoder's and the decoder's own `forward` may compute in bfloat16, so their layers are called here."""
    column = paper_column.load(entry.folder)
    network = column.network.cpu()
    encoder, decoder = network.encoder, network.decoder

    def encode(images: Tensor) -> Sequence[Tensor]:
        hidden = encoder.hidden(encoder.convolutions(images).flatten(1))
        belief = encoder.where(hidden)
        return encoder.what(hidden)[:, 0].sigmoid(), belief.mean, belief.log_variance, network.readout(belief.mean)

    def decode(codes: Tensor) -> Sequence[Tensor]:
        return [decoder.colour(decoder.fine(decoder.coarse(decoder.hidden(codes)[:, :, None, None]))).sigmoid()]

    def move(codes: Tensor, actions: Tensor) -> Sequence[Tensor]:
        belief = network.transition(codes, actions)
        return belief.mean, belief.log_variance

    images = Port("images", ("n", 3, SIZE, SIZE), "The camera's upright view of the object on black: RGB from 0 to 1.")
    codes = Port("codes", ("n", LATENT), "Viewpoints' codes: the mean of a belief, or a sample from it.")
    actions = Port(
        "actions",
        ("n", ACTION),
        "The next camera in this one's frame: its position over far, and its xyzw quaternion with w >= 0.",
    )
    belief = [
        Port("mean", ("n", LATENT), "Of a Gaussian over the viewpoint's code."),
        Port("log_variance", ("n", LATENT), "The natural log of that Gaussian's variances."),
    ]
    vote = Port("vote", ("n",), "The probability that the image shows this column's object.")
    coordinates = Port("coordinates", ("n", 2), "The camera's log(range / far), and its elevation in radians.")
    facts = {"recipe": "paper", "object": entry.name, "camera": asdict(CAMERA), "near": column.near, "far": column.far}
    return {
        "encoder": Graph(network, encode, [images], [vote, *belief, coordinates], {"network": "encoder"} | facts),
        "decoder": Graph(network, decode, [codes], [images], {"network": "decoder"} | facts),
        "transition": Graph(network, move, [codes, actions], belief, {"network": "transition"} | facts),
    }
