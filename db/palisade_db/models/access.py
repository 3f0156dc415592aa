"""Who may use the console and the API."""

from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base


class User(Base):
    """Someone who may sign in to the console."""

    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]
    role: Mapped[str]
