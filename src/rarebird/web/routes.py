"""The server's routes: parse, call, answer."""

from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image

from rarebird.core.boxes import from_corners
from rarebird.core.errors import RarebirdError
from rarebird.io.colours import CLASS_COLOURS
from rarebird.io.crop import CONTEXT, LEAST_SPAN, upright_crop
from rarebird.web.album import Missing
from rarebird.web.desk import Desk
from rarebird.web.exports import export_layer, export_model
from rarebird.web.marks import Conflict, Coordinate, Edit
from rarebird.web.pyramid import TILE
from rarebird.web.sight import as_finds, in_sight

_GALLERY, _CROP = 36, 192
_STATUSES: dict[type, int] = {Conflict: 409, Missing: 404}


def make_app(desk: Desk) -> FastAPI:
    # A trace would hold the token.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.add_exception_handler(RarebirdError, _explain)
    app.add_exception_handler(RequestValidationError, _explain)
    _add_reading(app, desk)
    _add_pictures(app, desk)
    _add_changing(app, desk)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _add_reading(app: FastAPI, desk: Desk) -> None:
    @app.get("/album")
    def album() -> Response:
        names = [scene.name for scene in desk.album.scenes]
        about = {"images": names, "labels": str(desk.marks.file.path), "colours": CLASS_COLOURS}
        crop = {"context": CONTEXT, "leastSpan": LEAST_SPAN}
        is_located = any(scene.location for scene in desk.album.scenes)
        return JSONResponse(about | {"crop": crop, "isLocated": is_located})

    @app.get("/state")
    def state() -> Response:
        with desk.lock:
            return JSONResponse(desk.state())

    @app.get("/images/{image}")
    def about(image: int) -> Response:
        pyramid = desk.pyramid(image)
        with desk.lock:
            first = desk.marks.of(image).corners[:1].mean(axis=1).tolist()
        levels = {"topLevel": pyramid.top, "quickLevel": pyramid.quick_level}
        return JSONResponse({"size": pyramid.size, "tile": TILE, "marked": first, **levels})

    @app.get("/images/{image}/sight")
    def sight(
        image: int, view: Annotated[list[Coordinate], Query(min_length=4, max_length=4)]
    ) -> Response:
        with desk.lock:
            return JSONResponse(in_sight(desk, image, np.array(view)))

    @app.get("/gallery")
    def gallery(skip: Annotated[int, Query(ge=0)] = 0) -> Response:
        with desk.lock:
            return JSONResponse(as_finds(desk.finds.least_certain(skip + _GALLERY)[skip:]))

    @app.get("/layer.{ending}")
    def layer(ending: Literal["gpkg", "geojson", "csv"]) -> Response:
        return Response(export_layer(desk, ending), media_type="application/octet-stream")

    @app.get("/model.zip")
    def model() -> Response:
        return Response(export_model(desk), media_type="application/zip")


def _add_pictures(app: FastAPI, desk: Desk) -> None:
    @app.get("/images/{image}/tiles/{level}/{column}/{row}")
    def tile(image: int, level: int, column: int, row: int) -> Response:
        pyramid, left, top = desk.pyramid(image), column * TILE, row * TILE
        (width, height), is_level = pyramid.size, 0 <= level <= pyramid.top
        if not (is_level and 0 <= left << level < width and 0 <= top << level < height):
            raise Missing("There is no such tile.")
        return _jpeg(Image.fromarray(pyramid.read(left, top, left + TILE, top + TILE, level)))

    @app.get("/images/{image}/crop")
    def crop(
        image: int, corners: Annotated[list[Coordinate], Query(min_length=8, max_length=8)]
    ) -> Response:
        pyramid = desk.pyramid(image)
        box = from_corners(np.reshape(corners, (1, 4, 2)))
        if box[0, 2] > 4 * max(*pyramid.size, TILE):
            raise Missing("That box is far larger than its image.")
        return _jpeg(upright_crop(pyramid.read_ready, box[0], _CROP, [], pyramid.top))


def _add_changing(app: FastAPI, desk: Desk) -> None:
    @app.post("/edits")
    def edits(edits: list[Edit]) -> Response:
        with desk.lock:
            rows = desk.marks.apply(edits)
        return JSONResponse([row and {"fid": row.fid, "version": row.version} for row in rows])

    @app.post("/threshold")
    def threshold(name: Annotated[str, Body()], value: Annotated[float, Body(ge=0, le=1)]) -> None:
        with desk.lock:
            desk.set_threshold(name, value)

    @app.post("/learn")
    def learn(afresh: Annotated[bool, Body(embed=True)] = False) -> None:
        with desk.lock:
            desk.learn(afresh)

    @app.post("/detect")
    def detect(
        image: Annotated[int, Body()],
        view: Annotated[tuple[Coordinate, Coordinate, Coordinate, Coordinate], Body()],
    ) -> None:
        with desk.lock:
            desk.detect(image, np.array(view))

    @app.post("/cancel")
    def cancel() -> None:
        with desk.lock:
            desk.jobs.cancel()


def _explain(_: Request, error: Exception) -> Response:
    problem: Any = error
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        problem = f"{first['loc'][-1]}: {first['msg']}"
    return JSONResponse({"problem": str(problem)}, _STATUSES.get(type(error), 400))


def _jpeg(picture: Image.Image) -> Response:
    picture.save(data := BytesIO(), "JPEG", quality=92, subsampling=0)
    return Response(data.getvalue(), media_type="image/jpeg")
