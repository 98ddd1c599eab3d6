from app.core.shapes import Body


class SkillFields(Body):
    pass
